"""The game's own maze files, `labyrinth.bundle.v1`. docs/worlds.md says what is read of them."""

import re
import typing
from typing import Annotated, Literal

import msgspec
import numpy as np

from maze_jax.aliases import Tree
from maze_jax.env.cells import ACTION_WORDS, MAX_PITS, MOVES, OPPOSITE, Side, Tile
from maze_jax.env.maze import NOWHERE, Gear, Maze, cell_grid
from maze_jax.errors import InputError
from maze_jax.io.reader import Fields
from maze_jax.text.map_parser import check_rivers
from maze_jax.text.map_text import MAX_SIDE

FORMAT = "labyrinth.bundle.v1"
_OBJECTS = {"key": Tile.KEY, "treasure": Tile.CHEST, "exit_key": Tile.EXIT_KEY}
_SINGLES = (*_OBJECTS, "boat", "grenade_pack")  # A maze has at most one of each.
_CELL_KEY = re.compile(r"\s*([0-9]{1,9})\s*,\s*([0-9]{1,9})\s*")

Cell = tuple[int, int]
Way = Literal["up", "down", "left", "right"]
Length = Annotated[int, msgspec.Meta(ge=1, le=MAX_SIDE)]
Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class _Feature(msgspec.Struct):
    name: str
    kind: str | None = None
    count: Count | None = None
    flow: Way | None = None
    next: Cell | None = None
    cycle_id: int = 0
    idx_in_cycle: int = 0


class _Exit(msgspec.Struct):
    cell: Cell
    dir: Way


class _Board(msgspec.Struct):
    n: Length
    m: Length
    exit_edge: _Exit
    # Neither has a default, since a misspelt name would then give another maze.
    walls: list[tuple[Cell, Cell]]
    features: dict[str, list[_Feature]]


class _Start(msgspec.Struct):
    pos: Cell
    has_key: bool = False
    has_treasure: bool = False
    has_exit_key: bool = False
    has_boat: bool = False
    grenades: int = 0
    flashlight: int = 0
    blown: list[object] = []


class _Goal(msgspec.Struct):
    """The other flags are not read, since the engine ignores them."""

    require_exit_key_to_leave: bool | None = None


class _Generated(msgspec.Struct):
    board: _Board
    start: _Start
    goal: _Goal = msgspec.field(default_factory=_Goal)


class _Metadata(msgspec.Struct):
    max_steps: Annotated[int, msgspec.Meta(ge=1, lt=2**31)] | None = None


class _System(msgspec.Struct):
    enabled: bool = False
    charges: Count | None = None


class _Systems(msgspec.Struct):
    boats: _System | None = None
    grenades: _System | None = None
    flashlight: _System | None = None


class _Config(msgspec.Struct):
    metadata: _Metadata | None = None
    systems: _Systems | None = None


class _Bundle(msgspec.Struct):
    generated: _Generated
    config: _Config | None = None


def is_bundle(fields: Fields) -> bool:
    return str(fields.get("format")).startswith("labyrinth.")


def parse_bundle(fields: Fields) -> Maze:
    """Returns a `Maze` of NumPy arrays, with the bundle's gear and budget."""
    if fields["format"] != FORMAT:
        raise InputError(f"its format is {fields['format']!r:.40}, but only {FORMAT} is read")
    _check_spelling(fields, _Bundle)
    try:
        bundle = msgspec.convert(fields, _Bundle, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"this is no whole {FORMAT} file: {error}") from None
    board = bundle.generated.board
    start = bundle.generated.start
    features = _features(board)
    _check_scope(bundle.generated, {feature.name for feature in features.values()})
    under = features.get(_checked_cell(board, start.pos, "the start"))
    if under and under.name in _SINGLES:
        raise InputError(f"the player starts on the {under.name}, which a map could not show")
    tiles, pits = _tiles(board, features)
    sides = _sides(board)
    check_rivers(sides, tiles)
    arrays: list[Tree] = [sides, tiles, np.array([board.n, board.m], np.int32), np.array(start.pos, np.int32), pits]
    config = bundle.config or _Config()
    maze = _with_gear(Maze(*arrays), config.systems or _Systems(), features)
    if config.metadata and config.metadata.max_steps:
        return maze.replace(budget=np.asarray(config.metadata.max_steps, np.int32))
    return maze


def _check_spelling(fields: object, part: type[msgspec.Struct]) -> None:
    """Refuses a key that is nearly one of ours. Unknown keys are passed over, so its default would silently stand."""
    if not isinstance(fields, dict):
        return
    for field in msgspec.structs.fields(part):
        if field.name not in fields:
            for key in fields:
                if _letters(str(key)) == _letters(field.name):
                    raise InputError(f"the key {key!r:.40} should be spelt {field.name!r}")
        for kind in typing.get_args(field.type) or [field.type]:
            if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
                _check_spelling(fields.get(field.name), kind)


def _letters(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower()).removesuffix("s")


def _with_gear(maze: Maze, systems: _Systems, features: dict[Cell, _Feature]) -> Maze:
    cells = {feature.name: cell for cell, feature in features.items()}
    if _is_enabled(systems.boats, "boats", needed="boat" in cells):
        maze = maze.replace(boat=Gear.of(cells.get("boat", NOWHERE)))
    if _is_enabled(systems.grenades, "grenades", needed="grenade_pack" in cells):
        # The game's generator may give up on grenades, and then lists the bombs but leaves no pack.
        cell = cells.get("grenade_pack", NOWHERE)
        count = features[cell].count if cell in features else 0
        if count is None:
            raise InputError(f"the grenade_pack at {cell} has no count")
        maze = maze.replace(grenades=Gear.of(cell, count))
    if systems.flashlight and systems.flashlight.enabled:
        if systems.flashlight.charges is None:
            raise InputError("config.systems.flashlight is enabled, but has no charges")
        maze = maze.replace(flashlight=Gear.of(count=systems.flashlight.charges))
    return maze


def _is_enabled(system: _System | None, name: str, *, needed: bool) -> bool:
    enabled = system is not None and system.enabled
    if needed and not enabled:
        raise InputError(f"the board has {name}, but config.systems.{name}.enabled is not true")
    return enabled


def _checked_cell(board: _Board, cell: Cell, subject: str) -> Cell:
    """Returns the cell, or refuses one that is off the board."""
    if not (0 <= cell[0] < board.n and 0 <= cell[1] < board.m):
        raise InputError(f"{subject} is at {cell}, off the {board.n}x{board.m} board")
    return cell


def _features(board: _Board) -> dict[Cell, _Feature]:
    features: dict[Cell, _Feature] = {}
    for feature in (feature for listed in board.features.values() for feature in listed):
        if feature.name not in (*_SINGLES, "river", "pit"):
            raise _out_of_scope(f"a feature named {feature.name[:30]!r}")
    for key, listed in board.features.items():
        match = _CELL_KEY.fullmatch(key)
        if not match:
            raise InputError(f"the features' key {key[:30]!r} is not a cell such as '1,2'")
        for feature in listed:
            cell = _checked_cell(board, (int(match[1]), int(match[2])), f"the {feature.name}")
            other = features.setdefault(cell, feature)
            if other is not feature:
                raise InputError(f"the cell {cell} has a {other.name} and a {feature.name}, but may hold one thing")
    names = [feature.name for feature in features.values()]
    for name in _SINGLES:
        if names.count(name) > 1:
            raise InputError(f"the maze has {names.count(name)} of {name}, but may have only one")
    return features


def _check_scope(generated: _Generated, names: set[str]) -> None:
    start = generated.start
    goal = generated.goal
    has_exit_key = "exit_key" in names
    unsupported = {
        "a player who starts with a boat": start.has_boat,
        "a player who starts with grenades or blown walls": start.grenades or start.blown,
        "a flashlight outside config.systems": start.flashlight,
        "a player who starts with a key or the treasure": start.has_key or start.has_treasure or start.has_exit_key,
        "an exit key that the exit does not need": has_exit_key and goal.require_exit_key_to_leave is False,
    }
    for mechanic, is_used in unsupported.items():
        if is_used:
            raise _out_of_scope(mechanic)
    if goal.require_exit_key_to_leave and not has_exit_key:
        raise InputError("the exit needs an exit key, but the maze has none")


def _out_of_scope(mechanic: str) -> InputError:
    return InputError(f"the maze has {mechanic}, which our rules do not cover")


def _sides(board: _Board) -> np.ndarray:
    beyond = cell_grid((board.n, board.m))[:, :, None] + MOVES
    sides = np.all((beyond >= 0) & (beyond < (board.n, board.m)), -1) * np.int8(Side.OPEN)
    walls = set(board.walls)
    ways = {tuple(move): way for way, move in enumerate(MOVES.tolist())}
    for here, there in board.walls:
        offset = np.subtract(_checked_cell(board, there, "a wall's side"), _checked_cell(board, here, "a wall's side"))
        way = ways.get(tuple(offset.tolist()))
        if way is None:
            raise InputError(f"a wall parts {here} from {there}, which are not neighbours")
        if (there, here) not in walls:
            raise _out_of_scope(f"a one-way wall, from {here} to {there}")
        sides[*here, way] = sides[*there, OPPOSITE[way]] = Side.WALL
    way_out = *_checked_cell(board, board.exit_edge.cell, "the exit"), ACTION_WORDS.index(board.exit_edge.dir)
    if sides[way_out] != Side.MONOLITH:
        raise InputError(f"the exit leads {board.exit_edge.dir} from {board.exit_edge.cell}, not off the board")
    sides[way_out] = Side.EXIT
    return sides


def _tiles(board: _Board, features: dict[Cell, _Feature]) -> tuple[np.ndarray, np.ndarray]:
    tiles = np.zeros((board.n, board.m), np.int8)
    order = _pits_in_order(features)
    for cell, feature in features.items():
        if feature.name == "river":
            tiles[cell] = _river_tile(cell, feature)
        elif feature.name == "pit":
            tiles[cell] = Tile.PIT + order.index(cell)
        elif feature.name in _OBJECTS:
            tiles[cell] = _OBJECTS[feature.name]
    pits = np.full((MAX_PITS, 2), order[0] if order else 0, np.int16)
    for number, cell in enumerate(order):
        pits[(number + 1) % MAX_PITS] = features[cell].next or cell
    return tiles, pits


def _river_tile(cell: Cell, river: _Feature) -> int:
    if river.kind not in (None, "source", "body", "mouth"):
        raise InputError(f"the river at {cell} is of the kind {river.kind!r:.30}, not source, body or mouth")
    if river.kind == "mouth" and river.flow:
        raise InputError(f"the river's mouth at {cell} has a flow, but a mouth carries nobody")
    if river.kind in ("source", "body") and not river.flow:
        raise InputError(f"the river's {river.kind} at {cell} has no flow")
    return Tile.RIVER + ACTION_WORDS.index(river.flow) if river.flow else Tile.MOUTH


def _pits_in_order(features: dict[Cell, _Feature]) -> list[Cell]:
    """Returns the pits' cells, cycle after cycle, each from its first pit."""
    pits = {cell: feature for cell, feature in features.items() if feature.name == "pit"}
    if len(pits) > MAX_PITS:
        raise InputError(f"the maze has {len(pits):,} pits, above the limit of {MAX_PITS}")
    order: list[Cell] = []
    for first in sorted(pits, key=lambda cell: (pits[cell].cycle_id, pits[cell].idx_in_cycle, cell)):
        cell = first
        while cell not in order:
            order.append(cell)
            after = pits[cell].next
            if after is None or after not in pits or after == cell or (after in order and after != first):
                raise InputError(f"the pit at {cell} leads to {after}, but pits must form cycles of two or more")
            cell = after
    return order
