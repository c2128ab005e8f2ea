"""Linear probes of a model's frames.

Shapes: R walks, F frames, C cells of the board, D channels, K outputs. A cell's output is a linear function of the
frame at that cell, with weights that all cells share, plus one of the frame's mean, with weights of its own. So a probe
finds a fact that is kept in place, and one that is written everywhere.
"""

import functools
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
import optax

from maze_jax.config.world import WorldOptions
from maze_jax.env.cells import Side
from maze_jax.env.maze import cell_grid, on_board
from maze_jax.env.splits import Split
from maze_jax.errors import InputError
from maze_jax.models import WorldModel
from maze_jax.models.base import Frames
from maze_jax.models.tokens import Example
from maze_jax.nn.spec import Parameters
from maze_jax.reporting.reports import Report, Section
from maze_jax.reporting.tables import Table
from maze_jax.training.weights import first_weights
from maze_jax.trees import take
from maze_jax.world.analysis.memory import frame_shape
from maze_jax.world.answers import AnswerFormat
from maze_jax.world.data.walks import Walk
from maze_jax.world.task import WorldTask

PROBE_TARGETS = ("position", "walls", "key", "treasure")
_STEPS = 200
_LEARNING_RATE = 0.05
_WEIGHT_DECAY = 1e-4
_MAX_VALUES = 1 << 28
_MIN_OF_A_CLASS = 10


_Accuracies = dict[str, float | None]  # By target. One that is too rare to score has None.


class ProbedFrame(Report, frozen=True):
    frame: int
    trained: _Accuracies
    untrained: _Accuracies


class ProbeReport(Report, frozen=True):
    """What a linear probe reads from the memory after each action, before training and after it.

    `seen_records` counts the scored walks whose layout the run trained on.
    """

    records: int
    step: int
    frames: list[ProbedFrame]
    split: str = "test"
    seen_records: int | None = None

    def blocks(self) -> list[Section]:
        def cell(frame: ProbedFrame, target: str) -> str:
            return (
                "-" if frame.trained[target] is None else f"{frame.trained[target]:.3f} ({frame.untrained[target]:.3f})"
            )

        rows = [[str(frame.frame), *(cell(frame, target) for target in PROBE_TARGETS)] for frame in self.frames]
        return [
            Table(["Actions taken", *map(str.capitalize, PROBE_TARGETS)], rows),
            "Each entry is the run's model, and in brackets the same model before training. Probes are fitted on "
            f"training layouts and scored on {self.records:,} walks on test layouts. Position is accuracy; the others "
            "are balanced accuracy, where chance is 0.5. A dash marks what is too rare to score.",
            f"The run trained on the layouts of {self.seen_records:,} of those walks." if self.seen_records else None,
        ]


class Sample(NamedTuple):
    """One frame of many walks, and the truth at it. `counted` leaves out the walks that have ended."""

    local_RCD: jax.Array
    mean_RD: jax.Array
    counted_R: jax.Array
    board_RC: jax.Array
    position_R: jax.Array
    sides_RC4: jax.Array
    carried_R2: jax.Array


def probe(task: WorldTask, trained: Parameters, step: int, options: WorldOptions) -> ProbeReport:
    """Fits probes on walks of the training split, and scores them on walks of the test split."""
    predictor = task.predictor
    splits = task.splits_for(options)
    train = splits.longest_walks(Split.TRAIN, options)
    test = splits.longest_walks(Split.TEST, options)
    rows, columns = train.maze.canvas
    num_frames = train.actions.shape[1] + 1
    channels = frame_shape(predictor, train)[-1]
    if len(train.length) * num_frames * rows * columns * channels > _MAX_VALUES:
        raise InputError("the frames of these walks would take over 1 GiB: lower --count, the board or the horizon")

    def sample(model: WorldModel, walk: Walk, answer_budget: int) -> Sample:
        return _sample(model, predictor.encode(walk, answer_budget), walk, predictor.answers)

    def accuracies_by_frame(parameters: Parameters) -> list[_Accuracies]:
        samples = [predictor.apply_whole(sample, parameters, walks) for walks in (train, test)]
        accuracies = []
        for frame in range(num_frames):
            train_sample, test_sample = take(samples, (slice(None), frame))
            scores = _fit_and_score(train_sample, test_sample).tolist()
            named = zip(PROBE_TARGETS, scores, strict=True)
            accuracies.append({target: None if np.isnan(score) else score for target, score in named})
        return accuracies

    # The untrained model is the control: it shows what a probe can read from any such frame.
    pairs = zip(accuracies_by_frame(trained), accuracies_by_frame(first_weights(task).trainable), strict=True)
    frames = [ProbedFrame(index, *pair) for index, pair in enumerate(pairs)]
    return ProbeReport(len(test.length), step, frames, seen_records=task.count_seen(test))


def _sample(model: WorldModel, example: Example, walk: Walk, answers: AnswerFormat) -> Sample:
    """Returns every frame of one walk, with the truth at it. P counts the places of a frame."""
    values_FHWD, cells_HW2 = cast(Frames, model.frames(example))
    places_FPD = values_FHWD.astype(jnp.float32).reshape(len(values_FHWD), -1, values_FHWD.shape[-1])
    # A cell's features are the mean of the places that lie on it. A slot lies on no cell, and counts only in the mean.
    owns_CP = jnp.all(cell_grid(example.canvas).reshape(-1, 1, 2) == cells_HW2.reshape(-1, 2), -1)
    board_C = on_board(example.size, example.canvas).ravel()
    states = answers.replay(walk)[1].states
    used_P = jnp.any(owns_CP & board_C[:, None], 0) | (cells_HW2[..., 0].ravel() < 0)
    positions_F2 = jnp.concatenate([walk.maze.start[None], states.position])
    frames = len(positions_F2)
    return Sample(
        local_RCD=(owns_CP / jnp.maximum(owns_CP.sum(1, keepdims=True), 1)) @ places_FPD,
        mean_RD=places_FPD.mean(1, where=used_P[:, None]),
        counted_R=jnp.arange(frames) <= walk.length,
        board_RC=jnp.tile(board_C, (frames, 1)),
        position_R=positions_F2[:, 0] * example.canvas[1] + positions_F2[:, 1],
        sides_RC4=jnp.tile(walk.maze.sides.reshape(-1, 4), (frames, 1, 1)),
        carried_R2=jnp.pad(jnp.stack([states.has_key, states.has_treasure], -1), ((1, 0), (0, 0))),
    )


@jax.jit
def _fit_and_score(train: Sample, test: Sample) -> jax.Array:
    """Fits the probes to one frame, and returns the test score of each of `PROBE_TARGETS`, or NaN if it is too rare."""
    _, cells, channels = train.local_RCD.shape
    optimizer = optax.adam(optax.linear_schedule(_LEARNING_RATE, 0, _STEPS))
    test = _standardised(test, like=train)
    train = _standardised(train, like=train)
    # A cell has five outputs: whether the player is there, and its four walls. Two more are for what is carried.
    shapes = {"local": (channels, 5), "mean": (channels, cells * 5 + 2), "bias": (cells * 5 + 2,)}

    def loss(weights: Parameters) -> jax.Array:
        position_RC, binaries = _outputs(weights, train)
        total = optax.softmax_cross_entropy_with_integer_labels(position_RC, train.position_R).mean(
            where=train.counted_R
        )
        total += sum(_balanced(optax.sigmoid_binary_cross_entropy(x, y), y, asked) for x, y, asked in binaries)
        return total + _WEIGHT_DECAY * (jnp.sum(weights["local"] ** 2) + jnp.sum(weights["mean"] ** 2))

    def update(_: int, state: tuple) -> tuple:
        weights, optimizer_state = state
        updates, optimizer_state = optimizer.update(jax.grad(loss)(weights), optimizer_state)
        return optax.apply_updates(weights, updates), optimizer_state

    zeros = {name: jnp.zeros(shape) for name, shape in shapes.items()}
    fitted, _ = jax.lax.fori_loop(0, _STEPS, update, (zeros, optimizer.init(zeros)))

    position_RC, binaries = _outputs(fitted, test)
    scores = [jnp.mean(position_RC.argmax(-1) == test.position_R, where=test.counted_R)]
    for logits, truth, asked in binaries:
        enough = jnp.minimum(jnp.sum(truth & asked), jnp.sum(~truth & asked)) >= _MIN_OF_A_CLASS
        scores.append(jnp.where(enough, _balanced((logits > 0) == truth, truth, asked), jnp.nan))
    return jnp.stack(scores)


def _standardised(sample: Sample, like: Sample) -> Sample:
    """Returns the sample with each channel scaled by the mean and the deviation that it has in `like`."""

    def scale(values: jax.Array, reference: jax.Array, where: jax.Array) -> jax.Array:
        mean = functools.partial(jnp.mean, axis=tuple(range(where.ndim)), where=where[..., None])
        variance = mean((reference - mean(reference)) ** 2)
        return (values - mean(reference)) * jax.lax.rsqrt(variance + 1e-10)

    local = scale(sample.local_RCD, like.local_RCD, like.board_RC & like.counted_R[:, None])
    return sample._replace(local_RCD=local, mean_RD=scale(sample.mean_RD, like.mean_RD, like.counted_R))


def _outputs(weights: Parameters, sample: Sample) -> tuple[jax.Array, list[tuple[jax.Array, ...]]]:
    """Returns the position's logits and, for each other fact, its logits, its truth and where it is asked."""
    from_mean = sample.mean_RD @ weights["mean"] + weights["bias"]
    cells_RCK = sample.local_RCD @ weights["local"] + from_mean[:, 2:].reshape(*sample.board_RC.shape, -1)
    walls = sample.sides_RC4 == Side.WALL
    inner = (walls | (sample.sides_RC4 == Side.OPEN)) & sample.counted_R[:, None, None]
    carried = [(from_mean[:, item], sample.carried_R2[:, item], sample.counted_R) for item in range(2)]
    return jnp.where(sample.board_RC, cells_RCK[..., 0], -1e9), [(cells_RCK[..., 1:], walls, inner), *carried]


def _balanced(values: jax.Array, truth: jax.Array, asked: jax.Array) -> jax.Array:
    """Returns the mean of the two classes' means."""
    classes = truth & asked, ~truth & asked
    return sum(jnp.sum(values * mask) / jnp.maximum(mask.sum(), 1) for mask in classes) / jnp.float32(2)
