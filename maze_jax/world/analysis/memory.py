"""A model's frames and its belief along one walk."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.errors import InputError
from maze_jax.io.reader import Fields, Place
from maze_jax.models.base import Frames, WorldModel
from maze_jax.nn.spec import Parameters
from maze_jax.trees import take
from maze_jax.world.data.dataset import make_dataset
from maze_jax.world.data.walks import Walk
from maze_jax.world.predictor import PerWalk, Predictor


def frame_shape(predictor: Predictor, walks: Walk) -> tuple[int, ...]:
    """Returns the shape of one walk's frames. It refuses a model that keeps none."""

    def frames(parameters: Parameters, walks: Walk) -> Frames | None:
        return predictor.spec.bind(parameters).frames(predictor.encode(take(walks, 0)))

    return _required(jax.eval_shape(frames, predictor.spec.shapes, walks), predictor).values.shape


def frames_along(predictor: Predictor, parameters: Parameters, walks: Walk) -> Frames:
    """Returns the frames of the first walk."""
    frames = predictor.apply_whole(_frames(predictor), parameters, walks)
    return take(_required(frames, predictor), 0)


def beliefs_along(predictor: Predictor, parameters: Parameters, walks: Walk) -> np.ndarray | None:
    """Returns the belief [T + 1, rows, columns] at the first walk's start and after each action, if there is one."""
    return take(predictor.apply_whole(_beliefs(predictor), parameters, walks), 0)


def _required(frames: Frames | None, predictor: Predictor) -> Frames:
    if frames is None:
        raise InputError(f"the {predictor.config.model.name} model keeps no frames; spatial and cellular do")
    return frames


@functools.lru_cache(maxsize=8)  # The same function finds its compiled program again.
def _frames(predictor: Predictor) -> PerWalk:
    return lambda model, walk, budget: model.frames(predictor.encode(walk))


@functools.lru_cache(maxsize=8)  # The same function finds its compiled program again.
def _beliefs(predictor: Predictor) -> PerWalk:
    def beliefs(model: WorldModel, walk: Walk, budget: int) -> jax.Array | None:
        example = predictor.encode(walk)
        return jax.lax.map(
            lambda length: model.belief(example.replace(length=length)), jnp.arange(len(walk.actions) + 1)
        )

    return beliefs


def one_walk(predictor: Predictor, record: Fields) -> Walk:
    """Returns a record as a batch of one walk. Where a trace leaves a sentence out, the model hears the true one."""
    found = [(Place("", 1), record)]
    # Even a blind model's record needs its map here, since the true sentences come from it.
    dataset = make_dataset(
        found, predictor.answers, predictor.simulator, needs_targets=False, check=predictor.check_dataset
    )
    return predictor.simulator.fill_in(dataset.walks, predictor.answers)
