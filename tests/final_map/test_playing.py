import jax.numpy as jnp
import numpy as np
import pytest

from maze_jax.errors import InputError
from maze_jax.final_map.base import Vocabulary
from maze_jax.final_map.playing import Planner
from maze_jax.final_map.search import shortest_plan
from maze_jax.grid_worlds import Sokoban
from maze_jax.grid_worlds.records import to_grid
from maze_jax.grid_worlds.sokoban import BOX, BOX_ON_GOAL
from maze_jax.grid_worlds.switches import Switches

WORLD = Sokoban()
VOCABULARY = Vocabulary(WORLD.symbols, WORLD.actions)
LEVEL = to_grid(["######", "#@   #", "# $ .#", "######"], WORLD.symbols)


def add_one_or_double(numbers):
    successors = np.stack([numbers + 1, numbers * 2], 1)
    return successors, successors[:, :, 0, 0] == 10


def test_the_search_finds_a_shortest_plan_within_its_limits():
    one = np.ones((1, 1), np.uint8)
    assert shortest_plan(one, add_one_or_double, 4, 100).plan == [0, 1, 0, 1]
    assert shortest_plan(one, add_one_or_double, 3, 100).plan is None
    assert shortest_plan(one, add_one_or_double, 4, 5) == (None, 5)


def test_a_model_may_number_symbols_and_actions_in_its_own_way():
    def step_in_reverse_order(grid, action):
        return 6 - WORLD.render(WORLD.step(WORLD.from_grid(6 - grid), 3 - action))

    reverse = Vocabulary(WORLD.symbols[::-1], WORLD.actions[::-1])
    level = Planner(WORLD, reverse, step_in_reverse_order, 9).play("", LEVEL)
    assert (level.won, level.actions) == (True, ["down", "right", "right"])


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (lambda grid, action: grid, "sees no win"),
        (lambda grid, action: jnp.where(grid == BOX, BOX_ON_GOAL, grid), "does not win under the true rules"),
    ],
)
def test_a_wrong_model_loses_a_solvable_level(step, cause):
    level = Planner(WORLD, VOCABULARY, step, 9).play("", LEVEL)
    assert not level.won
    assert cause in level.cause


def test_a_world_without_a_goal_is_refused():
    with pytest.raises(InputError, match="Switches has no method `won`"):
        Planner(Switches(), VOCABULARY, None, 9)
