"""A server of the page and of the game's HTTP API."""

import logging
import os
import socket
from collections.abc import Sequence

import flask
import waitress

from maze_jax.api.playing import load_player
from maze_jax.api.products import world_model
from maze_jax.api.run import load_run
from maze_jax.config.players import PlayerConfig
from maze_jax.errors import InputError
from maze_jax.game.catalog import Catalog
from maze_jax.game.players import HumanPlayer
from maze_jax.game.server import MAX_REQUEST_BYTES, create_app
from maze_jax.page.games import WatchedPlayer
from maze_jax.page.predictions import ShownModel
from maze_jax.page.routes import page_blueprint
from maze_jax.reporting.reports import Report, Section

_BUILTIN_PLAYERS = ("builtin:explorer", "filter", "random")
_BUILTIN_MODELS = ("builtin:cellular",)
_THREADS = 8
_MAX_CONNECTIONS = 500


class Address(Report, frozen=True, kw_only=True):
    """Where a server listens."""

    url: str
    host: str
    port: int

    def blocks(self) -> list[Section]:
        return [f"The page is at {self.url}, and the game's API under /api. Ctrl-C stops it."]


class GameServer:
    """It holds its port from the start, and answers once `run` is called. With port 0 the system chooses one."""

    def __init__(
        self,
        folder: str | os.PathLike[str] | None = None,
        *,
        host: str = "127.0.0.1",
        port: int = 0,
        runs: Sequence[str] = (),
        players: Sequence[str] = (),
        trust_code: bool = False,
    ) -> None:
        if not host.strip():  # To a socket, that would mean every address of the machine.
            raise InputError("the host is empty")
        app = create_app(Catalog(folder), host)
        app.register_blueprint(_page(runs, players, trust_code=trust_code))
        is_ipv6 = ":" in host
        try:
            listener = socket.create_server((host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET)
        except OSError as error:
            raise InputError(f"cannot listen on port {port} of {host}: {error.strerror or error}") from None
        port = listener.getsockname()[1]
        url = f"http://[{host}]:{port}" if is_ipv6 else f"http://{host}:{port}"
        self.address = Address(url=url, host=host, port=port)

        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # Many agents at once are no fault.
        self._server = waitress.create_server(
            app,
            sockets=[listener],
            threads=_THREADS,
            connection_limit=_MAX_CONNECTIONS,
            # Waitress buffers a body before the application sees it. Up to here, the refusal is still JSON.
            max_request_body_size=16 * MAX_REQUEST_BYTES,
        )

    def run(self) -> None:
        """Answers requests until the process is interrupted."""
        self._server.run()


def _page(runs: Sequence[str], players: Sequence[str], *, trust_code: bool) -> flask.Blueprint:
    """Loads all that the page offers: first what is given, and then what comes with the package."""
    models = {}
    player_names = list(players)
    for name in dict.fromkeys([*runs, *_BUILTIN_MODELS]):
        stored = load_run(name, trust_code=trust_code)._stored
        if isinstance(stored.task.config, PlayerConfig):
            player_names.append(name)
            continue
        task, parameters = world_model(stored, "serve")
        task.simulator.require_rules("the page")
        models[name] = ShownModel(task.predictor, parameters)

    watched = {}
    for name in dict.fromkeys([*player_names, *_BUILTIN_PLAYERS]):
        player = load_player(name, trust_code=trust_code)
        if isinstance(player, HumanPlayer):
            raise InputError("--player=human plays at the terminal; on the page, a person needs no flag")
        watched[name] = WatchedPlayer(player)
    return page_blueprint(watched, models)
