"""Runs `serve` at a terminal, and checks that it opens a page that works. The argument is the `maze-jax` command."""

import json
import os
import pty
import re
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

_PATIENCE = 300  # Seconds.
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_CORRIDOR = "+---+---+\n| S     |\n+---+---+"


def fetch(url: str, body: dict | None = None) -> str:
    with _DIRECT.open(url, json.dumps(body).encode() if body else None, timeout=_PATIENCE) as reply:
        return reply.read().decode()


def check_page(url: str) -> None:
    """Fetches each file that the page names, and has the default model answer once."""
    wanted = set(re.findall(r'"static/([\w.]+)"', fetch(url)))
    fetched: set[str] = set()
    while wanted - fetched:
        name = min(wanted - fetched)
        wanted |= set(re.findall(r'from "\./([\w.]+)"', fetch(f"{url}/static/{name}")))
        fetched.add(name)
    assert {"style.css", "board.js"} <= fetched
    walk = json.loads(fetch(f"{url}/api/page/predict", {"map": _CORRIDOR, "actions": ["right"]}))
    assert walk["steps"][0]["answer_cell"] == [0, 1]


def opened_address(note: Path) -> str:
    for _ in range(_PATIENCE):
        if note.read_text():
            return note.read_text().strip()
        time.sleep(1)
    raise TimeoutError("serve opened no browser")


def main() -> None:
    note = Path("opened.txt")
    note.write_text("")
    # This "browser" writes down the address that it is to open.
    environment = os.environ | {"BROWSER": f"sh -c 'echo %s >{note}'"}
    _, terminal = pty.openpty()
    with subprocess.Popen([sys.argv[1], "serve", "--port=0"], stdout=terminal, env=environment) as server:
        try:
            check_page(opened_address(note))
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
