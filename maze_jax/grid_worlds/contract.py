"""Checks that a class keeps the contract of `GridWorld`, before any work is done with it."""

import contextlib
import functools
import traceback
from collections.abc import Hashable, Iterator
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax import platforms
from maze_jax.aliases import Tree
from maze_jax.env.splits import Split
from maze_jax.errors import InputError, about
from maze_jax.grid_worlds.base import GridWorld, defines
from maze_jax.grid_worlds.splits import split_of_grid

MAX_SYMBOLS = 255
MAX_SIDE = 256
_WALKS = 256
_STEPS = 32


def check_world(world: GridWorld) -> tuple[int, int]:
    """Refuses a world that breaks the contract, naming the method and the cause. Returns its grid's shape.

    Each method is traced for its shapes, and then tried on 256 walks of 32 actions. A world is checked only once.
    """
    if not isinstance(world, GridWorld):
        raise InputError(f"{world!r} is not an instance of a subclass of maze_jax.grid_worlds.GridWorld")
    if not isinstance(world, Hashable):
        raise InputError(f"{type(world).__name__} is not hashable: make it a `dataclass(frozen=True)`")
    return _check_once(world)


@functools.cache
def _check_once(world: GridWorld) -> tuple[int, int]:
    # The first use of a world may be inside `jit`, where the trial would otherwise be traced and not run.
    with jax.core.eval_context():
        with about(type(world).__name__):
            _check_names(world)
        shape = _check_shapes(world)
        _check_values(world)
    return shape


def _check_names(world: GridWorld) -> None:
    symbols = getattr(world, "symbols", None)
    if not isinstance(symbols, str) or not 1 <= len(symbols) <= MAX_SYMBOLS or not symbols.isprintable():
        raise InputError(f"`symbols` is {symbols!r}, but must be a string of 1 to {MAX_SYMBOLS} printable characters")
    actions = getattr(world, "actions", ())
    is_sequence = isinstance(actions, tuple | list) and len(actions) > 0
    if not is_sequence or not all(isinstance(name, str) and name.replace("-", "_").isidentifier() for name in actions):
        raise InputError(f"`actions` is {actions!r}, but must be a tuple of words, such as ('left', 'right')")
    for attribute, names in (("symbols", list(symbols)), ("actions", [name.lower() for name in actions])):
        repeated = [name for name in names if names.count(name) > 1]
        if repeated:
            raise InputError(f"`{attribute}` has {repeated[0]!r} twice")
    if not isinstance(world.layout, str):
        raise InputError(f"`layout` is {world.layout!r}, but must be a string of symbols")
    for attribute in ("layout", "colors"):
        for symbol in getattr(world, attribute):
            if symbol not in list(symbols):
                raise InputError(f"`{attribute}` has {symbol!r}, which `symbols` does not declare")


def _check_shapes(world: GridWorld) -> tuple[int, int]:
    key = jax.random.key(0)
    with blaming(world, "reset"):
        state = jax.eval_shape(world.reset, key)
        if not jax.tree.leaves(state):
            raise InputError("it returns no state")
    with blaming(world, "step"):
        _check_same_state(jax.eval_shape(world.step, state, jnp.int32(0)), state)
    with blaming(world, "render"):
        grid = jax.eval_shape(world.render, state)
        if not _is_array(grid, jnp.integer, rank=2):
            raise InputError(f"it returns {_describe(grid)}, but a grid is an integer array [rows, columns]")
        if not 1 <= min(grid.shape) <= max(grid.shape) <= MAX_SIDE:
            raise InputError(f"it returns {_describe(grid)}, but a grid has 1 to {MAX_SIDE} cells a side")
    if defines(world, "from_grid"):
        with blaming(world, "from_grid"):
            read = jax.eval_shape(world.from_grid, jax.ShapeDtypeStruct(grid.shape, jnp.int32))
            _check_same_state(read, state)

    scalars: list[tuple[str, tuple, type]] = [
        ("policy", (key, state), jnp.integer),
        ("is_event", (state, state), jnp.bool_),
    ]
    if defines(world, "won"):
        scalars.append(("won", (state,), jnp.bool_))
    for name, arguments, kind in scalars:
        with blaming(world, name):
            result = jax.eval_shape(getattr(world, name), *arguments)
            if not _is_array(result, kind, rank=0):
                raise InputError(f"it returns {_describe(result)}, but must return one {kind.__name__}")
    return grid.shape


def _check_values(world: GridWorld) -> None:
    keys = jax.random.split(jax.random.key(0), _WALKS)
    options = dict(platforms.choices().fast_compile)
    trial = jax.device_get(jax.jit(jax.vmap(functools.partial(_try_walk, world)), compiler_options=options)(keys))
    with blaming(world, "render"):
        _check_indices(trial["grids"], "symbols", len(world.symbols))
    with blaming(world, "policy"):
        _check_indices(trial["actions"], "actions", len(world.actions))
    if defines(world, "from_grid"):
        with blaming(world, "from_grid"):
            if not trial["reads_back"].all():
                raise InputError("the state that it reads from a grid does not render as that grid")
    for split in Split:
        if split not in trial["split"]:
            raise InputError(
                f"{type(world).__name__}.reset: none of {_WALKS} boards has a layout in the {split.name.lower()} "
                f"split. Draw more varied boards, or name more symbols in `layout`, which is {world.layout!r}"
            )


def _try_walk(world: GridWorld, key: jax.Array) -> dict[str, jax.Array]:
    def advance(state: Tree, key: jax.Array) -> tuple[Tree, dict[str, jax.Array]]:
        grid = jnp.asarray(world.render(state), jnp.int32)
        action = jnp.asarray(world.policy(key, state), jnp.int32)
        seen = {"grids": grid, "actions": action}
        if defines(world, "from_grid"):
            seen["reads_back"] = jnp.all(world.render(world.from_grid(grid)) == grid)
        return world.step(state, action), seen

    keys = jax.random.split(key, _STEPS + 1)
    _, seen = jax.lax.scan(advance, world.reset(keys[0]), keys[1:])
    return seen | {"split": split_of_grid(seen["grids"][0], world.symbols, world.layout)}


@contextlib.contextmanager
def blaming(world: GridWorld, name: str) -> Iterator[None]:
    """Turns any failure into a refusal that names the method, and the line of the world's code that failed."""
    subject = f"{type(world).__name__}.{name}"
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None
    except Exception as error:
        code = getattr(getattr(world, name), "__code__", None)
        frames = [
            frame for frame in traceback.extract_tb(error.__traceback__) if code and frame.filename == code.co_filename
        ]
        if frames:
            subject += f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})"
        raise InputError(f"{subject}: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    match error:
        case jax.errors.TracerBoolConversionError():
            return "Python control flow (`if`, `while`, `and`, `or`) on a traced value: use `jnp.where`, `&` and `|`"
        case jax.errors.TracerArrayConversionError():
            return "a traced value goes into NumPy, or indexes a NumPy array: use `jax.numpy`"
        case jax.errors.TracerIntegerConversionError() | jax.errors.ConcretizationTypeError():
            return "a traced value is used as a Python number, such as a size or a list's index: use `jax.numpy` arrays"
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"


def _check_same_state(found: Tree, state: Tree) -> None:
    if jax.tree.structure(found) != jax.tree.structure(state):  # type: ignore[operator]
        raise InputError(f"it returns {_describe(found)}, but `reset` returns {_describe(state)}")
    for (path, array), expected in zip(jax.tree.leaves_with_path(found), jax.tree.leaves(state), strict=True):
        if (array.shape, array.dtype) != (expected.shape, expected.dtype):
            name = f"state{jax.tree_util.keystr(path)}"
            raise InputError(f"it returns {name} as {_describe(array)}, but `reset` returns {_describe(expected)}")


def _check_indices(indices: np.ndarray, attribute: str, count: int) -> None:
    outside = indices[(indices < 0) | (indices >= count)]
    if outside.size:
        raise InputError(f"it returns the undeclared index {outside[0]}: those of `{attribute}` are 0 to {count - 1}")


def _is_array(value: Tree, kind: type, rank: int) -> bool:
    return isinstance(value, jax.ShapeDtypeStruct) and jnp.issubdtype(value.dtype, kind) and value.ndim == rank


def _describe(tree: Tree) -> str:
    """Writes a pytree of arrays as their types, such as `(uint8[10, 10], int32[2])`."""
    return str(jax.tree.map(lambda array: f"{array.dtype}{list(array.shape)}", tree)).replace("'", "")
