"""A user's own mazes as a family: a pool of files, or a generator that runs on the device. N counts mazes."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterable, Mapping

import jax
import jax.numpy as jnp
import numpy as np
from absl import logging

from maze_jax.aliases import Json
from maze_jax.config.families import POOL_PREFIX, Family
from maze_jax.env.cells import MAX_PITS, Side, Tile
from maze_jax.env.generate import redraw_until
from maze_jax.env.maze import Maze, on_board, plain_maze
from maze_jax.env.splits import Split, split_by_interior, split_of
from maze_jax.errors import InputError, about
from maze_jax.io.code import import_named
from maze_jax.text.map_checks import check_mazes, count_misread
from maze_jax.text.map_text import MAX_SIDE
from maze_jax.text.maps import draw_map
from maze_jax.training.held_out import Pin, find_pinned, pin
from maze_jax.trees import take
from maze_jax.world.data.maze_files import find_mazes, stack_mazes

_SAMPLE = 1024  # Of a generator's mazes, which are checked before it is used.
_FEWEST_IN_SAMPLE = 10  # With fewer of a split, drawing again until one comes could take too long.


@dataclasses.dataclass(frozen=True, kw_only=True)
class OwnFamily(Family):
    """`sample` is the whole pool, or some of the generator's mazes. `digest` is that of the sample.

    `in_doubt` counts the mazes of the sample whose map would be read back as another maze, or not at all.
    """

    digest: str
    in_doubt: int
    sample: Maze = dataclasses.field(compare=False, repr=False)
    splits_N: np.ndarray = dataclasses.field(compare=False, repr=False)
    generator: Callable[[jax.Array], Maze] | None = None

    def draw(self, key: jax.Array, split: Split | jax.Array) -> Maze:
        """A maze of a split that `check_split` lets through."""
        if self.generator:
            return redraw_until(key, functools.partial(_typed, self.generator), lambda maze: _split(maze) == split)
        counts = np.bincount(self.splits_N, minlength=len(Split))
        by_split = jax.tree.map(jnp.asarray, take(self.sample, np.argsort(self.splits_N, kind="stable")))
        first, count = (jnp.asarray(column)[split] for column in (np.cumsum(counts) - counts, counts))
        return take(by_split, first + jax.random.randint(key, (), 0, count))

    def check_split(self, split: Split) -> None:
        if np.sum(self.splits_N == split) < (_FEWEST_IN_SAMPLE if self.generator else 1):
            raise InputError(
                f"{self.name} has too few layouts to fill the {split.name.lower()} split: {self.shares()}. "
                "A layout is the walls, exit, rivers and pits, and a hash of it decides the split"
            )

    def shares(self) -> str:
        counts = ", ".join(f"{np.sum(self.splits_N == split):,} {split.name.lower()}" for split in Split)
        return f"of {len(self.splits_N):,} mazes, {counts}"


def open_families(
    families: Iterable[Family], split: Split | None = None, open_one: Callable[[str], OwnFamily] | None = None
) -> tuple[Family, ...]:
    """With each world of the user's read and, if a split is given, known to have mazes of it."""
    worlds, opened = open_one or functools.cache(open_world), []
    for family in families:
        if family.source:
            family = dataclasses.replace(worlds(family.source), horizon=family.horizon)
            if split is not None:
                family.check_split(split)
        opened.append(family)
    return tuple(opened)


def pins_of(families: Iterable[Family]) -> dict[str, Json]:
    """What `run.json` keeps of each world."""
    own = (family for family in families if isinstance(family, OwnFamily))
    return {each.name: pin([each.source.removeprefix(POOL_PREFIX)] * each.is_pool, each.digest) for each in own}


def open_pinned_world(pins: Mapping[str, Json], source: str) -> OwnFamily:
    """A stored run's world must be what it was. Its pool is found from any folder."""
    if source not in pins:
        return open_world(source)
    pinned, opened = Pin(**pins[source]), functools.cache(open_world)
    if not pinned.files:
        if opened(source).digest != pinned.digest:
            raise InputError(f"the generator {source} makes other mazes than when the run began; give it another name")
        return opened(source)
    advice = "To score other mazes, give them in --family under another name"
    with about(f"the run's pool {source}"):
        [place] = find_pinned(
            pinned,
            lambda: [source.removeprefix(POOL_PREFIX)],
            lambda files: opened(POOL_PREFIX + files[0]).digest,
            advice,
        )
    return dataclasses.replace(opened(POOL_PREFIX + place), source=source)


def digests_of(families: Iterable[Family]) -> dict[str, str]:
    return {family.name: family.digest for family in families if isinstance(family, OwnFamily)}


def check_drawable(families: Iterable[Family]) -> None:
    """Refuses a world whose maps could not be read back."""
    for family in families:
        if isinstance(family, OwnFamily) and family.in_doubt:
            raise InputError(f"{_doubt(family)}, so their records could not be read back")


def _doubt(world: OwnFamily) -> str:
    return (
        f"{world.name} has mazes that their maps do not show whole ({world.in_doubt:,} of {len(world.splits_N):,}), "
        "with several cycles of pits or with a start that hides a river or a pit"
    )


def open_world(source: str) -> OwnFamily:
    generator = None if source.startswith(POOL_PREFIX) else import_named(source)
    with jax.ensure_compile_time_eval():  # `generate_maze` may be under `jit`.
        if generator is None:
            found = find_mazes([source.removeprefix(POOL_PREFIX)])
            with about(source):
                sample = plain_maze(stack_mazes([each.maze for each in found]))
        else:
            with about(f"the generator {source}"):
                sample = _sample_of(generator)
        splits, drawn = jax.device_get(jax.jit(jax.vmap(lambda maze: (_split(maze), draw_map(maze))))(sample))
    digest = hashlib.sha256(b"".join(repr(x.shape).encode() + x.tobytes() for x in jax.tree.leaves(sample)))
    world = OwnFamily(
        *sample.canvas,
        mechanics="own",
        source=source,
        digest=digest.hexdigest(),
        in_doubt=count_misread(sample, drawn),
        sample=sample,
        splits_N=splits,
        generator=generator,  # type: ignore[arg-type]
    )
    if not generator:
        logging.warning("%s is split by layout: %s.", source, world.shares())
    if world.in_doubt:
        logging.warning("%s. A model sees only the map, and must guess there.", _doubt(world))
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
    return sample


def _typed(generator: Callable[[jax.Array], Maze], key: jax.Array) -> Maze:
    """The generator's maze in our number types, with nothing beyond its board."""
    if not isinstance(maze := generator(key), Maze):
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
    for name, (shape, _) in forms.items():
        if np.shape(getattr(maze, name)) != shape:
            raise InputError(f"its maze's {name} has shape {np.shape(getattr(maze, name))}, but needs {shape}")
    maze = Maze(**{name: jnp.asarray(getattr(maze, name)).astype(dtype) for name, (_, dtype) in forms.items()})
    board = on_board(maze.size, maze.canvas)
    return maze.replace(sides=maze.sides * board[..., None], tiles=jnp.where(board, maze.tiles, int(Tile.EMPTY)))


def _split(maze: Maze) -> jax.Array:
    """`split_of` counts every maze without an exit as one to train on."""
    return jnp.where(jnp.any(maze.sides == Side.EXIT), split_of(maze), split_by_interior(maze))
