"""The built-in worlds against rules that are written plainly, and their splits."""

import functools

import chex
import jax
import numpy as np
import pytest

from maze_jax import InputError, env
from maze_jax.env import Split
from maze_jax.grid_worlds import Sokoban, Switches, draw_walk, load_world, make_walks, read_levels, replay
from maze_jax.grid_worlds.checking import true_walk
from maze_jax.grid_worlds.maze import PLAYER, MazeWorld
from maze_jax.grid_worlds.records import to_grid, to_rows

MOVES = [(-1, 0), (1, 0), (0, -1), (0, 1)]
SOKOBAN = "sokoban-6x7-boxes=5"


def cells_of(rows):
    return {(r, c): symbol for r, row in enumerate(rows) for c, symbol in enumerate(row)}


def plain_sokoban(cells, move):
    [(r, c)] = [cell for cell in cells if cells[cell] in "@+"]
    ahead, beyond = [(r + n * move[0], c + n * move[1]) for n in (1, 2)]
    if cells[ahead] == "#" or (cells[ahead] in "$*" and cells[beyond] not in " ."):
        return cells
    after = cells | {(r, c): " " if cells[r, c] == "@" else ".", ahead: "@" if cells[ahead] in " $" else "+"}
    if cells[ahead] in "$*":
        after[beyond] = "$" if cells[beyond] == " " else "*"
    return after


def plain_switches(cells, move):
    under = dict(zip("@pqPQ", " ab-=", strict=True))
    [(r, c)] = [cell for cell in cells if cells[cell] in under]
    ahead = (r + move[0], c + move[1])
    if cells[ahead] in "#AB":
        return cells
    toggled = {"a": {"A": "-", "-": "A"}, "b": {"B": "=", "=": "B"}}.get(cells[ahead], {})
    left = cells | {(r, c): under[cells[r, c]]}
    after = {cell: toggled.get(symbol, symbol) for cell, symbol in left.items()}
    return after | {ahead: "@pqPQ"[" ab-=".index(cells[ahead])]}


@pytest.mark.parametrize(
    ("name", "rule", "moving"), [(SOKOBAN, plain_sokoban, "$*"), ("switches-6x7", plain_switches, "AB")]
)
def test_each_step_follows_the_plain_rule_and_events_are_counted(name, rule, moving):
    world = load_world(name)
    walks = make_walks(world, 100, 12, frames=True)
    for first, actions, frames, events in zip(walks.first, walks.actions, walks.frames, walks.events, strict=True):
        cells = cells_of(to_rows(first, world.symbols))
        changes = 0
        for action, frame in zip(actions, frames, strict=True):
            after = rule(cells, MOVES[action])
            assert cells_of(to_rows(frame, world.symbols)) == after
            changes += any((cells[cell] in moving) != (after[cell] in moving) for cell in cells)
            cells = after
        assert events == changes
    assert set(np.unique(walks.frames)) == set(range(len(world.symbols)))
    chex.assert_trees_all_equal(walks.final, walks.frames[:, -1])


@pytest.mark.parametrize(
    ("world", "before", "after"),
    [(Sokoban(), "$@ .", "$ @."), (Sokoban(), "@ $.", " @$."), (Switches(), "@aA ", " p- ")],
)
def test_the_edge_of_a_board_without_walls_is_a_wall(world, before, after):
    walk = true_walk(world, to_grid([before], world.symbols), [0, 1, 2, 3], "")
    assert to_rows(walk.final, world.symbols) == (after,)


def test_sokoban_is_won_when_no_box_is_off_a_goal():
    world = Sokoban()
    won = jax.jit(lambda grid: world.won(world.from_grid(grid)))
    assert [bool(won(to_grid([row], world.symbols))) for row in ("@$.*", " @**", "+$ *")] == [False, True, False]


def test_sokobans_policy_pushes_more_than_uniform_actions():
    world = load_world(SOKOBAN)
    walks = make_walks(world, 256, 12, frames=True)
    uniform = np.random.default_rng(0).integers(0, 4, walks.actions.shape)
    pushes = jax.jit(jax.vmap(lambda grid, actions: replay(world, world.from_grid(grid), actions).events))
    assert walks.events.mean() > 1.3 * pushes(walks.first, uniform).mean()


def test_splits_share_no_layout():
    world = load_world(SOKOBAN)
    walks = [make_walks(world, 200, 12, split=split, frames=True) for split in Split]
    layouts = [{(grid == world.symbols.index("#")).tobytes() for grid in each.first} for each in walks]
    assert min(map(len, layouts)) > 50
    assert len(set.union(*layouts)) == sum(map(len, layouts))


def test_walks_repeat_and_wait_for_events():
    make = functools.partial(make_walks, load_world(SOKOBAN), horizon=12, frames=True)
    few, many = make(5, min_events=3), make(300, min_events=3)
    chex.assert_trees_all_equal(few, jax.tree.map(lambda array: array[:5], many))
    assert many.events.min() == 3
    assert not np.array_equal(few.first, make(5, min_events=3, seed=1).first)
    with pytest.raises(InputError, match="12 actions cannot have 13 events"):
        make(1, min_events=13)


def test_a_walk_stands_still_after_its_length():
    world = load_world(SOKOBAN)
    draw = jax.jit(jax.vmap(lambda key, length: draw_walk(world, key, 12, length=length, frames=True), (0, None)))
    keys = jax.random.split(jax.random.key(0), 16)
    short, whole = jax.device_get((draw(keys, 2), draw(keys, 12)))
    chex.assert_trees_all_equal(short.final, whole.frames[:, 1])
    assert not np.array_equal(short.final, whole.final)
    assert short.events.max() <= 2 < whole.events.max()


def test_a_maze_read_from_its_grid_after_every_step_plays_as_the_environment():
    world = MazeWorld(3, 4, "mixed")

    def both(key):
        maze, start = world.reset(key)
        actions = jax.random.randint(key, (400,), 0, 4)

        def advance(grid, action):
            state = world.step(world.from_grid(grid), action)
            return world.render(state), (world.render(state), world.won(state))

        return jax.lax.scan(advance, world.render((maze, start)), actions)[1], env.rollout(maze, actions).states

    (grids, won), states = jax.device_get(jax.jit(jax.vmap(both))(jax.random.split(jax.random.key(0), 64)))
    players = np.argwhere(grids[..., 1::2, 1::2] >= PLAYER)[:, 2:]
    chex.assert_trees_all_equal(players.reshape(states.position.shape).astype(np.int32), states.position)
    chex.assert_trees_all_equal(won, states.won)
    assert won.any() and not won.all()


def test_boxobans_levels_are_read_unchanged(shared):
    file = shared / "boxoban" / "test-000.txt"
    rows = [row for level in read_levels(file) for row in to_rows(level, Sokoban.symbols)]
    assert len(rows) == 10_000
    assert rows == [line for line in file.read_text().splitlines() if line.startswith("#")]
