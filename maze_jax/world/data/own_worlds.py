"""The families that must be opened before use, because their mazes come from outside our generator.

These are a pool of files (`files:PATTERN`), a user's generator (`module:function`), and the game's stages
(`stage:NAME`, or `stage:FILE.json` for the settings of a bundle). In shapes, N counts mazes.
"""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterable, Mapping

import jax
import jax.numpy as jnp
import msgspec
import numpy as np
from absl import logging

from maze_jax.aliases import Json, Tree
from maze_jax.config.families import POOL_PREFIX, STAGE_PREFIX, Family
from maze_jax.data.splits import FileDigest
from maze_jax.env.arguments import check_type
from maze_jax.env.cells import MAX_PITS, Side, Tile
from maze_jax.env.generate import redraw_until
from maze_jax.env.maze import GEAR, NOWHERE, OPTIONAL_FIELDS, Gear, Maze, on_board, plain_maze
from maze_jax.env.splits import Split, split_by_interior, split_of
from maze_jax.env.stages.config import StageConfig, config_of_bundle
from maze_jax.env.stages.generate import STAGE_GENERATOR_VERSION, checked_settings, generate_stage
from maze_jax.env.stages.names import stages_named
from maze_jax.env.stages.settings import StageSettings, settings_at, stack_settings
from maze_jax.env.stages.table import STAGE_CONFIGS
from maze_jax.errors import InputError, about
from maze_jax.io.code import import_named
from maze_jax.io.reader import read_one
from maze_jax.text.map_checks import check_mazes, count_misread
from maze_jax.text.map_text import MAX_SIDE
from maze_jax.text.maps import draw_map
from maze_jax.trees import take
from maze_jax.world.data.maze_files import find_mazes, stack_mazes

_SAMPLE = 1024  # Of a generator's mazes, which are checked before it is used.
_MIN_IN_SAMPLE = 10  # With fewer of a split, drawing again until one comes could take too long.


@dataclasses.dataclass(frozen=True, kw_only=True)
class OwnFamily(Family):
    """An opened family, whose size is that of its largest board.

    Attributes:
        digest: changes if its mazes do.
        doubt: says which of its maps would be read back as another maze, or not at all. Empty if none would.
    """

    digest: str
    doubt: str

    def draw(self, key: jax.Array, split: Split | jax.Array) -> Maze:
        """Returns a maze of a split that `check_split` lets through."""
        raise NotImplementedError

    def check_split(self, split: Split) -> None:
        """Refuses a split of which it has too few mazes."""


@dataclasses.dataclass(frozen=True)
class _Generator:
    """A user's function. Two are equal if their functions are, so that a compiled program is found again."""

    function: Tree
    is_whole: bool

    def __call__(self, key: jax.Array) -> Maze:
        maze = _typed(self.function, key)
        return maze if self.is_whole else maze.replace(**dict.fromkeys(OPTIONAL_FIELDS))


@dataclasses.dataclass(frozen=True, kw_only=True)
class SampledFamily(OwnFamily):
    """A pool or a user's generator. `sample` is the whole pool, or some generated mazes, and gives the digest."""

    sample: Maze = dataclasses.field(compare=False, repr=False)
    splits_N: np.ndarray = dataclasses.field(compare=False, repr=False)
    generator: _Generator | None = None

    def draw(self, key: jax.Array, split: Split | jax.Array) -> Maze:
        if self.generator:
            return redraw_until(key, self.generator, lambda maze: _split(maze) == split)
        counts = np.bincount(self.splits_N, minlength=len(Split))
        by_split = jax.tree.map(jnp.asarray, take(self.sample, np.argsort(self.splits_N, kind="stable")))
        first = jnp.asarray(np.cumsum(counts) - counts)[split]
        count = jnp.asarray(counts)[split]
        return take(by_split, first + jax.random.randint(key, (), 0, count))

    def check_split(self, split: Split) -> None:
        if np.sum(self.splits_N == split) < (_MIN_IN_SAMPLE if self.generator else 1):
            raise InputError(
                f"{self.name} has too few layouts to fill the {split.name.lower()} split: {self.shares()}. "
                "A layout is the walls, exit, rivers and pits, and a hash of it decides the split"
            )

    def shares(self) -> str:
        counts = ", ".join(f"{np.sum(self.splits_N == split):,} {split.name.lower()}" for split in Split)
        return f"of {len(self.splits_N):,} mazes, {counts}"


@dataclasses.dataclass(frozen=True, kw_only=True)
class StageFamily(OwnFamily):
    """One stage or several. With `is_whole`, its mazes keep their gear and budget."""

    names: tuple[str, ...]
    configs: tuple[StageConfig, ...]
    is_whole: bool

    @property
    def settings(self) -> list[StageSettings]:
        return [checked_settings(config) for config in self.configs]

    def draw(self, key: jax.Array, split: Split | jax.Array) -> Maze:
        return draw_from_stages([self], 0, key, split)


def draw_from_stages(
    families: list[StageFamily], index: jax.Array | int, key: jax.Array, split: Split | jax.Array
) -> Maze:
    """Returns a maze of a random stage of `families[index]`. One generator serves them all."""
    stack = stack_settings([stage for family in families for stage in family.settings])
    counts = jnp.array([len(family.configs) for family in families])
    stage_key, maze_key = jax.random.split(key)
    stage = (counts.cumsum() - counts)[index] + jax.random.randint(stage_key, (), 0, counts[index])
    maze = generate_stage(maze_key, settings_at(stack, stage), split)
    return maze if families[0].is_whole else maze.replace(**dict.fromkeys(OPTIONAL_FIELDS))


def open_families(
    families: Iterable[Family], split: Split | None = None, open_one: Callable[[str], OwnFamily] | None = None
) -> tuple[Family, ...]:
    """Returns the families with each outside world read. If a split is given, each must have mazes of it."""
    open_one = open_one or functools.cache(open_world)
    opened = []
    for family in families:
        if family.source:
            family = dataclasses.replace(open_one(family.source), horizon=family.horizon)
            if split is not None:
                family.check_split(split)
        opened.append(family)
    return tuple(opened)


def pins_of(families: Iterable[Family]) -> dict[str, Json]:
    """Returns what `run.json` keeps of each outside world."""
    opened = (family for family in families if isinstance(family, OwnFamily))
    return {each.name: FileDigest.of([each.path] if each.path else [], each.digest)._asdict() for each in opened}


def open_pinned_world(pins: Mapping[str, Json], source: str) -> OwnFamily:
    """Opens a stored run's world, which must be what it was. A pool is found from any folder."""
    if source not in pins:
        return open_world(source)
    pinned = FileDigest(**pins[source])
    opened = functools.cache(open_world)
    if not pinned.files:
        if opened(source).digest != pinned.digest:
            raise InputError(f"the generator {source} makes other mazes than when the run began; give it another name")
        return opened(source)
    kind, _, path = source.partition(":")
    advice = "To score other mazes, give them in --family under another name"
    with about(f"the run's {'pool' if source.startswith(POOL_PREFIX) else 'stage'} {source}"):
        [place] = pinned.locate(lambda: [path], lambda files: opened(f"{kind}:{files[0]}").digest, advice)
    return dataclasses.replace(opened(f"{kind}:{place}"), source=source)


def digests_of(families: Iterable[Family]) -> dict[str, str]:
    """Returns the digest of each outside world, by name."""
    return {family.name: family.digest for family in families if isinstance(family, OwnFamily)}


def check_drawable(families: Iterable[Family]) -> None:
    """Refuses a world whose maps could not be read back."""
    for family in families:
        if isinstance(family, OwnFamily) and family.doubt:
            raise InputError(f"{family.doubt}, so their records could not be read back")


def open_world(source: str, *, whole: bool = False) -> OwnFamily:
    """Reads a pool, or checks a generator or a stage.

    Unless `whole`, the mazes are what their maps show: a boat or grenades are refused, and a flashlight and a budget
    are dropped.
    """
    family = Family(0, 0, "own", source=source)
    world = _open_stages(family, whole=whole) if family.is_stage else _open_sampled(family, whole)
    if world.doubt and not whole:
        logging.warning("%s. A model sees only the map, and must guess there.", world.doubt)
    return world


def _open_sampled(family: Family, whole: bool) -> SampledFamily:
    source = family.source
    function = import_named(source) if family.is_code else None
    if isinstance(function, type):
        raise InputError(f"{source} is a class, not a function that makes mazes. A grid world needs the final_map task")
    with jax.ensure_compile_time_eval():  # `generate_maze` may be under `jit`.
        if family.is_pool:
            sample = stack_mazes([each.maze for each in find_mazes([family.path])])
        else:
            with about(f"the generator {source}"):
                sample = _sample_of(function)
        if not whole:
            with about(source):
                sample = plain_maze(sample)
        splits, drawn = jax.device_get(jax.jit(jax.vmap(lambda maze: (_split(maze), draw_map(maze))))(sample))

    doubt = ""
    in_doubt = count_misread(sample, drawn)
    if in_doubt:
        doubt = (
            f"{source} has mazes that their maps do not show whole ({in_doubt:,} of {len(splits):,}), "
            "with several cycles of pits or with a start that hides a river or a pit"
        )
    digest = hashlib.sha256(b"".join(repr(x.shape).encode() + x.tobytes() for x in jax.tree.leaves(sample)))
    world = SampledFamily(
        *sample.canvas,
        mechanics="own",
        source=source,
        digest=digest.hexdigest(),
        doubt=doubt,
        sample=sample,
        splits_N=splits,
        generator=_Generator(function, whole) if family.is_code else None,
    )
    if family.is_pool:
        logging.warning("%s is split by layout: %s.", source, world.shares())
    return world


def _sample_of(generator: Callable[[jax.Array], Maze] | object) -> Maze:
    if not callable(generator):
        raise InputError(f"it must be a function from a key to a Maze, not a {type(generator).__name__}")
    program = jax.jit(jax.vmap(functools.partial(_typed, generator)))
    try:
        sample = jax.device_get(program(jax.random.split(jax.random.key(0), _SAMPLE)))
    except InputError:
        raise
    except Exception as error:  # It is the user's program, and may raise anything.
        cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0][:200]}"
        raise InputError(f"it failed under jax.jit and jax.vmap, with {cause}") from None
    check_mazes(sample)
    _check_gear(sample)
    return sample


def _check_gear(mazes: Tree) -> None:
    """Refuses a boat or a pack unless it lies on an empty cell of their own, or nowhere, as in a bundle."""
    taken_N2 = [mazes.start]
    for name in GEAR:
        gear = getattr(mazes, name)
        if gear is None:
            continue
        if np.any(gear.count < 0):
            raise InputError(f"a maze's {name} has a negative count")
        lies_N = gear.enabled & np.any(gear.cell != NOWHERE, 1)
        cells_N2 = np.clip(gear.cell, 0, mazes.size - 1)
        is_free_N = np.all(cells_N2 == gear.cell, 1) & (mazes.tiles[np.arange(len(lies_N)), *cells_N2.T] == Tile.EMPTY)
        is_free_N &= np.all(np.any(np.array(taken_N2) != gear.cell, -1), 0)
        if np.any(lies_N & ~is_free_N):
            raise InputError(f"a maze's {name} must lie on an empty cell of its own, not the start, or at {NOWHERE}")
        taken_N2.append(np.where(lies_N[:, None], gear.cell, -1))


def _typed(generator: Callable[[jax.Array], Maze], key: jax.Array) -> Maze:
    """Returns the generator's maze in our number types, with nothing beyond its board."""
    maze = generator(key)
    if not isinstance(maze, Maze):
        raise InputError(f"it gave a {type(maze).__name__}, but must give a Maze")
    canvas = (*np.shape(maze.tiles), 0, 0)[:2]
    if not 1 <= min(canvas) <= max(canvas) <= MAX_SIDE:
        raise InputError(f"its tiles have shape {np.shape(maze.tiles)}, but need 1 to {MAX_SIDE} rows and columns")
    forms = {
        "sides": ((*canvas, 4), jnp.int8),
        "tiles": (canvas, jnp.int8),
        "size": ((2,), jnp.int32),
        "start": ((2,), jnp.int32),
        "pits": ((MAX_PITS, 2), jnp.int16),
    }
    fields: dict[str, Tree] = {name: _field(name, getattr(maze, name), *form) for name, form in forms.items()}
    if maze.budget is not None:
        fields["budget"] = _field("budget", maze.budget, (), jnp.int32)
    for name in GEAR:
        gear = getattr(maze, name)
        if gear is not None:
            check_type(f"its maze's {name}", gear, Gear)
            fields[name] = Gear(
                enabled=_field(f"{name}.enabled", gear.enabled, (), jnp.bool_),
                cell=_field(f"{name}.cell", gear.cell, (2,), jnp.int32),
                count=_field(f"{name}.count", gear.count, (), jnp.int32),
            )
    maze = Maze(**fields)
    board = on_board(maze.size, maze.canvas)
    return maze.replace(sides=maze.sides * board[..., None], tiles=jnp.where(board, maze.tiles, int(Tile.EMPTY)))


def _field(name: str, value: Tree, shape: tuple[int, ...], dtype: type) -> jax.Array:
    if np.shape(value) != shape:
        raise InputError(f"its maze's {name} has shape {np.shape(value)}, but needs {shape}")
    return jnp.asarray(value).astype(dtype)


def _split(maze: Maze) -> jax.Array:
    # `split_of` would count every maze without an exit as one to train on.
    return jnp.where(jnp.any(maze.sides == Side.EXIT), split_of(maze), split_by_interior(maze))


def _open_stages(family: Family, *, whole: bool) -> StageFamily:
    """Opens stages. Unless `whole`, they are for a model that reads maps, so a boat or grenades are refused."""
    if family.path:
        configs = {family.path: read_one(family.path, config_of_bundle, _refuse_text)}
        with about(family.path):
            checked_settings(configs[family.path])
    else:
        configs = {name: STAGE_CONFIGS[name] for name in stages_named(family.source.removeprefix(STAGE_PREFIX))}
    if not whole:
        with about(family.source):
            _check_shown_by_maps(configs)
    return StageFamily(
        rows=max(config.board.n for config in configs.values()),
        columns=max(config.board.m for config in configs.values()),
        mechanics="own",
        source=family.source,
        digest=hashlib.sha256(msgspec.json.encode([STAGE_GENERATOR_VERSION, *configs.values()])).hexdigest(),
        doubt=_doubt(family.source, configs),
        names=tuple(configs),
        configs=tuple(configs.values()),
        is_whole=whole,
    )


def _refuse_text(text: str) -> StageConfig:
    raise InputError(f"this is not valid JSON: a bundle begins with {{, not with {text.lstrip()[:20]!r}")


def _check_shown_by_maps(configs: dict[str, StageConfig]) -> None:
    for name, config in configs.items():
        for system, subject in ((config.systems.boats, "a boat"), (config.systems.grenades, "grenades")):
            if system.enabled:
                which = f"its stage {name}" if len(configs) > 1 else "the stage"
                raise InputError(f"{which} has {subject}, which a model that reads maps is not shown")


def _doubt(source: str, configs: dict[str, StageConfig]) -> str:
    pits = {name: config.systems.pits_cfg for name, config in configs.items()}
    in_doubt = [name for name in configs if pits[name].enabled and pits[name].cycles > 1]
    if not in_doubt:
        return ""
    where = f" in {len(in_doubt)} of its stages, such as {in_doubt[0]}" if len(configs) > 1 else ""
    return f"{source} has mazes that their maps do not show whole, with several cycles of pits{where}"
