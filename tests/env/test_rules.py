import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from maze_jax import env
from maze_jax.config.families import Family
from maze_jax.env import Action, Drift, EventKind
from maze_jax.env.cells import ACTION_WORDS
from maze_jax.env.paths import reachable, transitions
from maze_jax.env.rules import CLASSIC_KINDS
from maze_jax.text.maps import parse_map
from maze_jax.text.sentences import SENTENCES
from maze_jax.world.answers import SENTENCE
from maze_jax.world.data.stream import Stream
from maze_jax.world.data.walks import map_texts
from tests.env.plain_rules import Game
from tests.support import RIVER_MAP

UP, DOWN, LEFT, RIGHT = Action


class RulesTest(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True, with_device=True)
    def test_a_step_into_the_source_drifts_two_cells(self):
        maze = parse_map(RIVER_MAP)
        state, event = self.variant(env.step)(maze, env.initial_state(maze), jnp.int32(RIGHT))
        assert state.position.tolist() == [1, 2]
        assert (event.kind, event.drift) == (EventKind.RIVER_SOURCE, Drift.TWO)

    @chex.variants(with_jit=True, without_jit=True)
    def test_a_blocked_move_drifts_too(self):
        trajectory = self.variant(env.rollout)(parse_map(RIVER_MAP), jnp.array([RIGHT, UP]))
        assert trajectory.states.position[-1].tolist() == [2, 2]
        assert (trajectory.events.kind[-1], trajectory.events.drift[-1]) == (EventKind.WALL, Drift.ONE_TO_MOUTH)

    @chex.variants(with_jit=True, without_jit=True)
    def test_the_game_is_won_with_the_treasure_and_then_stands_still(self):
        actions = jnp.array([RIGHT, RIGHT, RIGHT, UP, LEFT, RIGHT, DOWN, RIGHT, LEFT])
        trajectory = self.variant(env.rollout)(parse_map(RIVER_MAP), actions)
        assert [EventKind(kind).name for kind in trajectory.events.kind.tolist()] == [
            *("RIVER_SOURCE", "CHEST_LOCKED", "NEEDS_TREASURE", "EMPTY", "KEY", "EMPTY", "CHEST_OPENED", "WIN"),
            "GAME_OVER",
        ]
        assert trajectory.states.position[-1].tolist() == [1, 3]


@pytest.fixture(scope="module")
def traces():
    names = ("3x3-keys", "4x5-keys", "3x4-rivers", "6x7-rivers", "5x5-pits", "7x8-pits", "5x5-varied", "2x3-rivers")
    return Stream(tuple(Family.parse(f"{name}-60step") for name in names), "text", "goal").first(
        1024, 7, env.Split.TRAIN
    )


@pytest.mark.slow
def test_seeded_walks_agree_with_the_plain_rules(traces):
    trajectories = jax.device_get(jax.jit(jax.vmap(lambda walk: SENTENCE.replay(walk)[1]))(traces))
    for row, text in enumerate(map_texts(traces)):
        game = Game(text)
        for step in range(traces.length[row]):
            sentence = game.play(ACTION_WORDS[traces.actions[row, step]])
            assert SENTENCES[traces.sentences[row, step]] == sentence, text
            assert tuple(trajectories.states.position[row, step]) == game.at, text
        assert traces.length[row] == 60 or sentence.startswith("You leave")
    assert set(np.unique(trajectories.events.kind)) == set(range(CLASSIC_KINDS))
    assert set(np.unique(trajectories.events.drift)) == set(Drift)


@pytest.mark.slow
def test_a_walk_never_stops_on_a_cell_that_the_current_clears():
    maze = parse_map(RIVER_MAP)
    stops = np.array(jax.jit(lambda maze: reachable(maze, transitions(maze)))(maze)).reshape(3, 4)
    assert np.argwhere(~stops).tolist() == [[0, 1], [1, 1], [2, 0], [2, 1]]
