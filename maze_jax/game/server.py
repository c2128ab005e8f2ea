"""The game's HTTP API, as a Flask application."""

import collections
import ipaddress
import json
import secrets
import threading
from typing import NoReturn, TypeVar
from urllib.parse import urlsplit

import flask
import msgspec
import numpy as np
from absl import logging
from werkzeug.exceptions import HTTPException

from maze_jax.aliases import Json
from maze_jax.env.cells import ALL_ACTIONS
from maze_jax.errors import InputError
from maze_jax.game.catalog import Catalog, ServedMaze
from maze_jax.game.description import RULES, blank_map
from maze_jax.game.session import Session
from maze_jax.reporting.scene import Scene
from maze_jax.text.maps import render_map

T = TypeVar("T")
MAX_GAMES = 4096
MAX_REQUEST_BYTES = 64 << 10
_LANGUAGE = "en"


class _StartRequest(msgspec.Struct):
    """A field of type `object` has an error of its own in the game's API."""

    path: object = None
    agent: object = None
    client: object = "api"
    seed: int | None = None


class _StepRequest(msgspec.Struct):
    id: object = None
    action: object = None
    seq: int | None = None


class _Game:
    """Whoever steps it or reads it holds `lock`."""

    def __init__(self, served: ServedMaze) -> None:
        self.served = served
        self.session = Session(served.maze)
        self.blank_map = blank_map(self.session.opening()["task_meta"])
        self.actions: list[int] = []  # Kept only where the true map is shown.
        self.lock = threading.Lock()
        self.last_seq: int | None = None
        self.last_reply: Json | None = None

    def opening(self) -> Json:
        reply = self.session.opening()
        reply["map"] = self.map()
        reply["task_meta"]["debug"] = self.served.debug
        if self.served.hide_info:
            reply["info"] = None
        return reply

    def step(self, word: str) -> Json:
        reply = self.session.step(word)
        if self.served.debug:
            self.actions.append(ALL_ACTIONS.index(word))
        reply["map"] = self.map()
        return reply

    def map(self) -> str:
        if not self.served.debug:
            return self.blank_map
        maze = Scene.of(self.served.maze, self.actions).maze_after(len(self.actions))
        return render_map(maze.replace(start=np.array(self.session.cell, np.int32)))


class _Games:
    """The games by their ids, from the one that has waited longest for a step to the latest."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._games = collections.OrderedDict[str, _Game]()
        self._lock = threading.Lock()

    def add(self, game: _Game) -> str:
        game_id = secrets.token_urlsafe(16)
        with self._lock:
            self._games[game_id] = game
            if len(self._games) > self._limit:
                self._games.popitem(last=False)
        return game_id

    def get(self, game_id: object, *, renew: bool = False) -> _Game:
        with self._lock:
            if not isinstance(game_id, str) or game_id not in self._games:
                refuse(404, "no_session")
            if renew:
                self._games.move_to_end(game_id)
            return self._games[game_id]


def create_app(catalog: Catalog, host: str = "127.0.0.1", max_games: int = MAX_GAMES) -> flask.Flask:
    """The application, for a server that listens on `host`. Its guards also cover any route that is added later."""
    app = flask.Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    app.json.sort_keys = False  # type: ignore[attr-defined]
    games = _Games(max_games)

    @app.before_request
    def guard() -> None:
        if _is_from_another_site(flask.request, host):
            refuse(403, "forbidden")

    @app.errorhandler(HTTPException)
    def as_json(error: HTTPException) -> tuple[Json, int]:
        return {"error": error.name.lower().replace(" ", "_")}, error.code or 500

    @app.get("/api/description")
    def description() -> Json:
        return {"lang": _LANGUAGE, "description": RULES}

    @app.post("/api/start")
    def start() -> Json:
        request = read_body(_StartRequest)
        has_agent = isinstance(request.agent, str) and request.agent.strip()
        if not has_agent and request.client != "webui":
            refuse(400, "missing_agent")
        if not isinstance(request.path, str):
            refuse(400, "bad_path")
        try:
            served = catalog.open(request.path, request.seed)
        except InputError as error:
            # The cause may quote a file, so it is for whoever runs the server.
            logging.warning("Refused the path %.200r: %.500r", request.path, str(error))
            refuse(400, "bad_path")

        game = _Game(served)
        reply = game.opening()
        return {"id": games.add(game), **reply}

    @app.post("/api/step")
    def step() -> Json:
        request = read_body(_StepRequest)
        game = games.get(request.id, renew=True)
        if not request.action:
            refuse(400, "no_action")
        with game.lock:
            is_repeat = request.seq is not None and game.last_seq is not None and request.seq <= game.last_seq
            if is_repeat and game.last_reply is not None:
                return game.last_reply
            if not isinstance(request.action, str) or request.action not in game.session.actions:
                refuse(400, "bad_action", action=request.action, allowed=sorted(game.session.actions))
            game.last_reply = game.step(request.action)
            if request.seq is not None:
                game.last_seq = request.seq
            return game.last_reply

    @app.get("/api/session")
    def session() -> Json:
        game_id = flask.request.args.get("id")
        game = games.get(game_id)
        with game.lock:
            return {
                "id": game_id,
                "lang": _LANGUAGE,
                "inventory": game.session.inventory,
                "map": game.map(),
                "actions": game.session.actions,
            }

    return app


def refuse(status: int, error: str, **details: object) -> NoReturn:
    """Ends the request with an error in JSON."""
    flask.abort(flask.make_response({"error": error, **details}, status))


def read_body(kind: type[T]) -> T:
    """Returns the request's body. It is JSON whatever its declared type, as for the game's own server."""
    try:
        fields = json.loads(flask.request.get_data() or b"{}")
        return msgspec.convert(fields, kind, strict=False)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        refuse(400, "bad_request", message=str(error))


def _is_from_another_site(request: flask.Request, host: str) -> bool:
    """Whether a browser sent the request for a page that is not ours."""
    origin = request.headers.get("Origin")
    if origin is not None and origin != f"{request.scheme}://{request.host}":
        return True
    # An image or a script is fetched with no Origin. A link from elsewhere may still open a page of ours.
    if request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
        is_link = request.headers.get("Sec-Fetch-Dest") == "document" and not request.path.startswith("/api/")
        if not is_link:
            return True

    # A site can point its own name at this machine, and its page then has the same origin as our replies.
    try:
        name = urlsplit(f"//{request.host}").hostname or ""
    except ValueError:
        return True
    if name in ("localhost", host.lower()) or _address(name) is not None:
        return False
    # Programs on other machines may know a public server by any name. A browser's POST always has an Origin.
    return _is_loopback(host) or origin is not None


def _is_loopback(host: str) -> bool:
    address = _address(host)
    return host.lower() == "localhost" if address is None else address.is_loopback


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None
