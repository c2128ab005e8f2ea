"""A server of the game's HTTP API."""

import logging
import os
import socket

import waitress

from maze_jax.errors import InputError
from maze_jax.game.catalog import Catalog
from maze_jax.game.server import MAX_REQUEST_BYTES, create_app
from maze_jax.reporting.reports import Report, Section

_THREADS = 8
_MAX_CONNECTIONS = 500


class Address(Report, frozen=True, kw_only=True):
    """Where a server listens."""

    url: str
    host: str
    port: int

    def blocks(self) -> list[Section]:
        return [f"Serving the game at {self.url}. Ctrl-C stops it."]


class GameServer:
    """It holds its port from the start, and answers once `run` is called. With port 0 the system chooses one."""

    def __init__(self, folder: str | os.PathLike[str] | None = None, *, host: str = "127.0.0.1", port: int = 0) -> None:
        if not host.strip():  # To a socket, that would mean every address of the machine.
            raise InputError("the host is empty")
        app = create_app(Catalog(folder), host)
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
