"""The names of grid worlds, such as `sokoban`, `sokoban-16x20-boxes=20-200step` or `my_module:Ice-12x12`."""

import ast
import dataclasses
import re

from maze_jax.config.families import MAX_ACTIONS, MECHANICS, POOL_PREFIX, STAGE_PREFIX
from maze_jax.errors import InputError
from maze_jax.io.code import import_named

BUILTIN_WORLDS = {
    "sokoban": "maze_jax.grid_worlds.sokoban:Sokoban",
    "switches": "maze_jax.grid_worlds.switches:Switches",
    "maze": "maze_jax.grid_worlds.maze:MazeWorld",
}
_CODE = re.compile(r"\w+(\.\w+)*:\w+")
_MAZE_FAMILY = re.compile(rf"^([0-9]+x[0-9]+)-({'|'.join(MECHANICS)})\b")


@dataclasses.dataclass(frozen=True)
class WorldName:
    """A world's name, taken apart. A maze family such as `3x4-rivers` is short for `maze-3x4-mechanics=rivers`.

    Attributes:
        source: the world's class, as `module:Class`.
        parameters: the keywords for its constructor. `ROWSxCOLUMNS` stands for `rows=ROWS-columns=COLUMNS`.
        horizon: the number of actions in a walk, if the name has `-Nstep`.
        min_events: the fewest events in a walk, if the name has `-Nevents`.
    """

    source: str
    parameters: tuple[tuple[str, object], ...] = ()
    horizon: int | None = None
    min_events: int = 0

    @classmethod
    def parse(cls, text: str) -> "WorldName":
        name = _MAZE_FAMILY.sub(r"maze-\1-mechanics=\2", str(text).strip())
        head, *parts = re.split(r"(?<!=)-", name)
        source = BUILTIN_WORLDS.get(head.lower(), head)
        if not _CODE.fullmatch(source):
            raise InputError(f"{text!r} is not a grid world: name {', '.join(BUILTIN_WORLDS)} or module:Class")
        parameters: dict[str, object] = {}
        counts = {}
        for part in parts:
            size = re.fullmatch(r"([0-9]{1,9})x([0-9]{1,9})", part.lower())
            count = re.fullmatch(r"([0-9]{1,9})(step|event)s?", part.lower())
            keyword, _, value = part.partition("=")
            if size:
                parameters.update(rows=int(size[1]), columns=int(size[2]))
            elif count:
                counts[count[2]] = int(count[1])
            elif keyword.isidentifier() and value:
                parameters[keyword] = _literal(value)
            else:
                raise InputError(f"{text!r}: {part!r} is none of ROWSxCOLUMNS, PARAMETER=VALUE, Nstep and Nevents")
        if not 1 <= counts.get("step", 1) <= MAX_ACTIONS:
            raise InputError(f"{text!r}: a walk has 1 to {MAX_ACTIONS:,} actions")
        return cls(source, tuple(sorted(parameters.items())), counts.get("step"), counts.get("event", 0))


def names_grid_world(family: object) -> bool:
    """Tells a grid world from a maze family. Of `module:name` it imports the module, since a function makes mazes."""
    head = str(family).strip().partition("-")[0]
    if head.lower() in BUILTIN_WORLDS:
        return True
    is_code = _CODE.fullmatch(head) and not head.startswith((POOL_PREFIX, STAGE_PREFIX))
    return bool(is_code) and isinstance(import_named(head), type)


def _literal(text: str) -> object:
    """Returns the number or truth value that a text spells, or else the text."""
    try:
        value = ast.literal_eval(text.capitalize())
    except (ValueError, SyntaxError):
        return text
    return value if isinstance(value, int | float) else text
