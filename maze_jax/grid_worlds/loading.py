"""Making a world from its name."""

import functools
import inspect

from maze_jax.config.grid_worlds import WorldName, names_grid_world
from maze_jax.errors import InputError, about
from maze_jax.grid_worlds.base import GridWorld
from maze_jax.grid_worlds.contract import MAX_SIDE, check_world
from maze_jax.io.code import import_named


def is_grid_world(family: object) -> bool:
    """Returns whether a family is a grid world or the name of one."""
    return isinstance(family, GridWorld) or (isinstance(family, str) and names_grid_world(family))


def load_world(name: str) -> GridWorld:
    """Returns the world of that name, once it has passed `check_world`.

    Args:
        name: `sokoban`, `switches`, `maze` or `module:Class`, and then any parameters, as in `sokoban-7x7-boxes=2`.
    """
    parsed = WorldName.parse(name)
    world_class = import_named(parsed.source)
    if not (isinstance(world_class, type) and issubclass(world_class, GridWorld)):
        raise InputError(f"{parsed.source} is not a subclass of maze_jax.grid_worlds.GridWorld")
    with about(name):
        _check_parameters(world_class, dict(parsed.parameters))
        world = _construct(world_class, parsed.parameters)
    check_world(world)
    return world


@functools.cache
def _construct(world_class: type[GridWorld], parameters: tuple[tuple[str, object], ...]) -> GridWorld:
    """Returns one instance for each name, so that its check and its compiled functions are reused."""
    if world_class.__abstractmethods__:
        raise InputError(f"the class lacks the method `{min(world_class.__abstractmethods__)}`")
    try:
        return world_class(**dict(parameters))
    except (TypeError, ValueError) as error:
        raise InputError(str(error)) from error


def _check_parameters(world_class: type[GridWorld], given: dict[str, object]) -> None:
    known = inspect.signature(world_class).parameters
    takes_any = any(parameter.kind == parameter.VAR_KEYWORD for parameter in known.values())
    for keyword, value in given.items():
        if keyword not in known and not takes_any:
            raise InputError(f"the world has no parameter `{keyword}`. It has: {', '.join(known) or 'none'}")
        kind = type(known[keyword].default) if keyword in known else None
        is_whole_float = kind is float and type(value) is int
        if kind in (bool, int, float, str) and type(value) is not kind and not is_whole_float:
            raise InputError(f"`{keyword}` is {value!r}, but must be of type {kind.__name__}")
        if keyword in ("rows", "columns") and isinstance(value, int) and value > MAX_SIDE:
            raise InputError(f"`{keyword}` is {value}, but a grid has at most {MAX_SIDE} cells a side")
