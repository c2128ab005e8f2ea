"""Telling whether a player is still the one whose games were saved."""

import ast
import hashlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from maze_jax.game.players import Player
from maze_jax.version import __version__


def player_digest(player: Player) -> str:
    """Hashes the optional `fingerprint` of a player, its modules, and those that they import from beside them."""
    files: set[Path] = set()
    for kind in type(player).__mro__:
        module = sys.modules.get(kind.__module__)
        file = _source_file(module)
        if module and file:
            _collect(module, file.parent, files)
    digest = hashlib.sha256(f"{__version__} {getattr(player, 'fingerprint', '')}".encode())
    for file in sorted(files):
        digest.update(ast.unparse(ast.parse(file.read_bytes())).encode())  # A new comment is no change.
    return digest.hexdigest()


def _collect(module: ModuleType, folder: Path, files: set[Path]) -> None:
    """Adds the module's file, and those under the folder that its `import` statements name."""
    file = _source_file(module)
    if file is None or file in files or not file.is_relative_to(folder):
        return
    # An environment may lie inside a project's folder, but its libraries are no part of the player.
    if "site-packages" in file.relative_to(folder).parts:
        return
    files.add(file)
    for node in ast.walk(ast.parse(file.read_bytes())):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), module.__package__)
            names = [source, *(f"{source}.{alias.name}" for alias in node.names)]
        for name in names:
            if name in sys.modules:
                _collect(sys.modules[name], folder, files)


def _source_file(module: ModuleType | None) -> Path | None:
    name = getattr(module, "__file__", None)
    if module is None or module.__name__.partition(".")[0] in sys.stdlib_module_names or not name:
        return None
    return Path(name) if name.endswith(".py") and Path(name).is_file() else None
