"""`model.table_weight`, with which `cellular` learns from every move of a maze."""

import jax
import numpy as np
import pytest

import maze_jax
from maze_jax.env.maze import only, pad_maze
from maze_jax.env.paths import transitions
from maze_jax.models.cellular import spread
from maze_jax.trees import stack, take
from maze_jax.world.playing.imagining import as_walks
from maze_jax.world.predictor import Predictor
from tests.support import RIVER_MAP, config_for

SMALL = {"model.width": 8, "model.layers": 1, "model.jump_width": 4, "model.reach": 1, "model.table_weight": 0.5}


def test_the_table_s_loss_is_that_of_one_step_from_each_cell_of_the_board():
    predictor = Predictor(config_for("seq", SMALL))
    maze = pad_maze(maze_jax.parse_map(RIVER_MAP), (4, 5))  # The river carries further than `reach`.
    walk = take(as_walks(stack([maze]), [[0]]), 0)
    cells = np.argwhere(np.ones((3, 4)))

    @jax.jit
    def both_losses(key):
        model = predictor.spec.bind(predictor.spec.init(key))
        example = predictor.encode(walk)
        encoding = model.reader(example)
        true = transitions(jax.tree.map(jax.numpy.asarray, maze))

        def one_step(cell, action):
            probs = jax.nn.softmax(encoding.transition_logits_4MHW[action], 0)
            belief = spread(only(cell, (4, 5)) * 1.0, probs, encoding.jumps(action), encoding.board_HW)
            return belief.ravel()[true[cell[0] * 5 + cell[1], action]]

        likelihoods = jax.vmap(jax.vmap(one_step, (None, 0)), (0, None))(cells, np.arange(4))
        return model.score_with_table(example, key, true).extra_loss, likelihoods

    loss, likelihoods = both_losses(jax.random.key(0))
    np.testing.assert_allclose(loss, -0.5 * np.log(likelihoods).sum(), rtol=1e-4)


def test_it_is_refused_where_there_is_no_table():
    with pytest.raises(maze_jax.InputError, match="table_weight is for the position tasks"):
        Predictor(config_for("text", SMALL))
