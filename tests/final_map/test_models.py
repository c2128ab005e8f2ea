import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from maze_jax.errors import InputError
from maze_jax.final_map.base import OUTSIDE, Vocabulary
from maze_jax.final_map.frame_model import FrameModel
from maze_jax.final_map.transformers import ByteMapModel, SpatialMapModel
from maze_jax.grid_worlds import Walk
from maze_jax.nn.spec import ModuleSpec
from tests.support import config_for

VOCABULARY = Vocabulary("abc", ("x", "y"))
GRID = np.random.default_rng(0).integers(0, 3, (3, 9)).astype(np.uint8)
ACTIONS = np.array([0, 1, 1, 0], np.int32)


def random_model(model_class, canvas=(1, 1), **keys):
    """Large weights make every input matter, which a model's own first weights do not."""
    changes = {f"model.{key}": value for key, value in keys.items()}
    config = config_for("final_map", {"data.families": ("sokoban",), "model.width": 16}, changes)
    spec = ModuleSpec(lambda rngs: model_class(config, VOCABULARY, canvas, rngs))
    rng = np.random.default_rng(1)
    weights = {name: rng.normal(0, 0.6, shape.shape).astype(np.float32) for name, shape in spec.shapes.items()}
    return spec.bind(jax.device_put(weights))


def walk_of(first, final, length, actions=ACTIONS, frames=None):
    return Walk(first, actions, np.int32(length), final, np.int32(0), frames)


def padded(grid):
    return np.pad(grid, ((0, 2), (0, 1)), constant_values=OUTSIDE)


def test_a_map_scores_and_predicts_the_same_on_a_larger_canvas():
    model = random_model(FrameModel)

    @jax.jit
    def outputs(grid):
        return model.score(walk_of(grid, grid, 3)), model.predict(grid, ACTIONS, 3)

    score, predicted = outputs(GRID)
    padded_score, padded_predicted = outputs(padded(GRID))
    chex.assert_trees_all_close(padded_score, score, rtol=1e-4)
    chex.assert_trees_all_equal(np.asarray(padded_predicted), padded(predicted))
    assert (predicted != GRID).any()


def test_a_prediction_goes_on_from_the_rounded_map_alone():
    model = random_model(FrameModel)
    predict = jax.jit(model.predict)
    halfway = predict(GRID, ACTIONS, 2)
    frames = jax.jit(model.frames)(GRID, ACTIONS)
    chex.assert_trees_all_equal(halfway, frames[1])
    chex.assert_trees_all_equal(predict(halfway, np.roll(ACTIONS, -2), 2), frames[3])


@pytest.mark.parametrize(("global_width", "reaches_far"), [(0, False), (8, True)])
def test_only_the_global_channels_carry_a_change_beyond_the_window(global_width, reaches_far):
    model = random_model(FrameModel, global_width=global_width)
    logits = jax.jit(lambda grid: model.next_logits(jax.nn.one_hot(grid, 3), grid != OUTSIDE, 0))
    blank = np.zeros_like(GRID)
    changed = blank.copy()
    changed[1, 0] = 2
    differs = np.abs(logits(changed) - logits(blank)).max((0, 2)) > 1e-4
    assert differs.tolist() == [True] * 3 + [reaches_far] * 6


def test_with_its_frames_a_walk_is_scored_after_each_action_that_it_takes():
    model = random_model(FrameModel)
    frames = np.stack([(GRID + shift) % 3 for shift in range(4)])
    score = jax.jit(model.score)
    parts = [score(walk_of(GRID, frames[length - 1], length)) for length in (1, 2)]
    whole = score(walk_of(GRID, frames[1], 2, frames=frames))
    assert whole.cells == 2 * GRID.size
    chex.assert_trees_all_close(whole.nll, parts[0].nll + parts[1].nll, rtol=1e-5)


@pytest.mark.parametrize("model_class", [ByteMapModel, SpatialMapModel])
def test_a_transformer_writes_what_teacher_forcing_finds_likeliest(model_class):
    model = random_model(model_class, layers=1)
    model.output.bias[...] = jnp.array([0, 0, 0, -1e3])  # It never writes a blank.
    predicted = jax.jit(model.predict)(GRID, ACTIONS, 2)
    score = jax.jit(model.score)
    own = score(walk_of(GRID, predicted, 2))
    assert own.correct
    assert not score(walk_of(GRID, (predicted + 1) % 3, 2)).correct
    chex.assert_trees_all_close(score(walk_of(GRID, predicted, 2, np.array([0, 1, 0, 1], np.int32))), own)
    assert score(walk_of(GRID, predicted, 2, 1 - ACTIONS)).nll != own.nll
    with pytest.raises(InputError, match="10,100 tokens"):
        model.check_fits(10, 10, 10_000)
