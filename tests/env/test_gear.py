"""The boat, grenades and flashlight, and budgets."""

import chex
import jax
import numpy as np
import pytest

import maze_jax
from maze_jax import ALL_ACTIONS, EventKind, Gear, HiddenEnv
from maze_jax.env.hidden import usual_budget
from maze_jax.env.stages import STAGES, stage_mazes
from maze_jax.env.variants import step_with_short_current
from maze_jax.text.sentences import event_text
from maze_jax.trees import take
from tests.env.plain_game import WholeGame

WALLED = maze_jax.parse_map("""\
+---+---+---+---+
| S     | K   T  
+   +---+---+---+
| >   >   >   m |
+---+---+---+---+""")  # noqa: W291 (the exit)


@pytest.mark.slow
def test_random_games_agree_with_the_plain_rules():
    mazes = stage_mazes(list(STAGES), 2 * len(STAGES))
    count = len(mazes.tiles)
    # No stage has a flashlight beside grenades or a boat, but a bundle may.
    mazes = mazes.replace(flashlight=mazes.flashlight.replace(enabled=np.ones(count, bool), count=np.full(count, 90)))
    actions = np.random.default_rng(0).choice(12, (count, 1200), p=[0.2] * 4 + [0.025] * 8)
    played = jax.device_get(jax.jit(jax.vmap(maze_jax.rollout))(mazes, actions))

    for row in range(count):
        game = WholeGame(take(mazes, row))
        states, events = take((played.states, played.events), row)
        for step in np.flatnonzero(events.kind != EventKind.GAME_OVER):
            grenades = states.kit.grenades[step]
            told = event_text(actions[row, step], events.kind[step], events.drift[step], grenades)
            assert told == game.play(ALL_ACTIONS[actions[row, step]]), (row, step)
            assert (tuple(states.position[step]), grenades, states.kit.charges[step]) == (
                game.at,
                game.grenades,
                game.charges,
            )
    assert set(np.unique(played.events.kind)) == set(EventKind)


def test_an_environment_lists_the_mazes_own_actions_and_resets_its_kit():
    env = HiddenEnv.create(WALLED.replace(grenades=Gear.of((0, 1), count=2), budget=np.int32(9)))
    assert env.actions == (*ALL_ACTIONS[:4], *ALL_ACTIONS[8:])
    first, outcome = env.reset(jax.random.key(0))
    assert outcome.observation.budget == 9
    state = first
    told = []
    step = jax.jit(env.step)
    for word in ["bomb_right", "right", "bomb_right", "right", "right", "right"]:
        state, outcome = step(state, env.actions.index(word))
        told.append(maze_jax.tell(outcome.final_observation))
    assert told[:3] == [
        "You have no grenades.",
        "You went right and stepped on a tile with grenades. You found grenades (2).",
        "You blasted the wall.",
    ]
    assert outcome.success and outcome.final_observation.grenades == 1
    chex.assert_shape(outcome.observation.features(), (env.num_features,))
    chex.assert_trees_all_equal(state.kit, first.kit)
    with pytest.raises(maze_jax.InputError, match="0 to 7"):
        env.step(state, 8)


def test_the_usual_budget_is_the_games_where_it_has_one():
    sizes = np.array([(3, 3), (3, 4), (4, 3), (4, 4), (4, 5), (4, 6), (2, 3), (2, 6), (5, 5)])
    assert usual_budget(sizes).tolist() == [70, 100, 100, 160, 200, 250, 70, 120, 250]


@pytest.mark.parametrize(("cell", "action", "end"), [((0, 0), 1, [1, 1]), ((1, 3), 2, [1, 2]), ((1, 1), 1, [1, 2])])
def test_a_short_current_carries_one_cell_less_than_it_says(cell, action, end):
    maze = WALLED.replace(boat=Gear.of(enabled=False))
    state = maze_jax.initial_state(maze).replace(position=np.int32(cell))
    after, event = jax.jit(step_with_short_current)(maze, state, action)
    usual, usual_event = jax.jit(maze_jax.step)(maze, state, action)
    chex.assert_trees_all_equal(event, usual_event)
    assert after.position.tolist() == end == [1, usual.position[1] - 1]
