"""A world that breaks the contract is refused with the method and the cause, and so is a bad name."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from maze_jax import InputError
from maze_jax.config.grid_worlds import BUILTIN_WORLDS, WorldName, names_grid_world
from maze_jax.env import Split
from maze_jax.grid_worlds import GridWorld, Sokoban, check_world, draw_state, load_world


class Belt(GridWorld):
    symbols = ".x"
    actions = ("back", "forth")

    def reset(self, key):
        return (jax.random.key_data(key)[1] >> np.arange(12, dtype=np.uint32) & 1).astype(jnp.int32).reshape(2, 6)

    def step(self, state, action):
        return jnp.where(action == 0, state[:, ::-1], state)

    def render(self, state):
        return state

    def policy(self, key, state):
        return state[0, 0]


class Unfinished(GridWorld):
    def reset(self, key):
        return key


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"step": lambda _, s, a: s if a == 0 else 1 - s}, r"step \(test_contract.py, line \d+\): Python control flow"),
        ({"step": lambda _, s, a: s + np.arange(2)[a]}, r"step \(.*indexes a NumPy array"),
        ({"step": lambda _, s, a: s + [0, 1][a]}, r"step \(.*used as a Python number"),
        (
            {"step": lambda _, s, a: s[1:]},
            r"step: it returns state as int32\[1, 6\], but `reset` returns int32\[2, 6\]",
        ),
        ({"step": lambda _, s, a: s / 2}, r"step: it returns state as float32"),
        ({"step": lambda _, s, a: (s, a)}, r"step: it returns \(int32\[2, 6\], int32\[\]\)"),
        ({"step": lambda _, s: s}, "step: TypeError"),
        ({"reset": lambda _, key: None}, "reset: it returns no state"),
        ({"render": lambda _, s: s.ravel()}, r"render: it returns int32\[12\], but a grid is"),
        ({"render": lambda _, s: s * 1.0}, "render: it returns float32"),
        ({"render": lambda _, s: s * 2}, "render: it returns the undeclared index 2: those of `symbols` are 0 to 1"),
        ({"policy": lambda _, key, s: -s[0, 0]}, "policy: it returns the undeclared index -1"),
        ({"won": lambda _, s: s == 0}, r"won: it returns bool\[2, 6\], but must return one bool"),
        ({"from_grid": lambda _, grid: 1 - grid}, "from_grid: the state that it reads from a grid does not render"),
        ({"reset": lambda _, key: jnp.zeros((2, 6), int)}, "reset: none of 256 boards has a layout in the"),
        ({"symbols": ".x."}, "`symbols` has '.' twice"),
        ({"symbols": [".", "x"]}, "`symbols` is"),
        ({"actions": "go"}, "`actions` is 'go', but must be a tuple"),
        ({"layout": "#"}, "`layout` has '#', which `symbols` does not declare"),
    ],
)
def test_a_broken_world_is_refused(changes, message):
    with pytest.raises(InputError, match=f"^Broken.*{message}"):
        check_world(type("Broken", (Belt,), changes)())


def test_a_world_is_checked_at_its_first_use_even_inside_jit():
    draw = jax.jit(draw_state, static_argnums=0)
    assert draw(Belt(), jax.random.key(0), Split.TEST).shape == (2, 6)
    same = type("Same", (Belt,), {"reset": lambda _, key: jnp.zeros((2, 6), int)})
    with pytest.raises(InputError, match="none of 256 boards"):
        draw(same(), jax.random.key(0), Split.TEST)


def test_a_world_must_be_hashable():
    with pytest.raises(InputError, match="frozen=True"):
        check_world(dataclasses.dataclass(type("Open", (Belt,), {}))())


def test_a_name_gives_parameters_a_horizon_and_events():
    parameters = (("boxes", 20), ("columns", 20), ("rows", 16), ("walls", 0.25))
    expected = WorldName(BUILTIN_WORLDS["sokoban"], parameters, 200, 8)
    assert WorldName.parse(" Sokoban-16x20-boxes=20-walls=.25-200step-8events") == expected
    assert WorldName.parse("3x4-rivers-2step") == WorldName.parse("maze-3x4-mechanics=rivers-2step")
    assert WorldName.parse("a.b:C-wraps=true-shift=-1").parameters == (("shift", -1), ("wraps", True))
    assert load_world("sokoban-6x7-boxes=5") == Sokoban(6, 7, 5)


def test_a_class_is_a_grid_world_and_a_function_makes_mazes():
    assert all(map(names_grid_world, ["sokoban-7x7", "examples.thin_ice:ThinIce-9step"]))
    assert not any(map(names_grid_world, ["3x4-rivers", "files:levels", "stage:all", "maze_jax.env:generate"]))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("sokobon", "is not a grid world: name sokoban, switches, maze or module:Class"),
        ("sokoban-big", "'big' is none of ROWSxCOLUMNS"),
        ("sokoban-0step", "a walk has 1 to"),
        ("sokoban-crates=2", "no parameter `crates`. It has: rows, columns, boxes, walls"),
        ("sokoban-boxes=two", "`boxes` is 'two', but must be of type int"),
        ("sokoban-4x4", "`boxes` is 4, but must be at least 1 and below the room's 4 cells"),
        ("sokoban-99999x99999", "at most 256 cells a side"),
        ("maze-mechanics=lava", "is not a maze family"),
        ("json:JSONDecoder", "is not a subclass"),
        (f"{__name__}:Unfinished", "lacks the method `render`"),
    ],
)
def test_a_bad_name_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        load_world(name)
