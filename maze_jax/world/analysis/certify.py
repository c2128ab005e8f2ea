"""Proving a model right on every walk of a maze, by checking each transition that a walk can make."""

import jax
import numpy as np

from maze_jax.env.cells import ACTION_WORDS
from maze_jax.env.paths import reachable, transitions
from maze_jax.errors import InputError
from maze_jax.models.base import WorldModel
from maze_jax.nn.spec import Parameters
from maze_jax.scoring.intervals import mean_interval
from maze_jax.world.answers import POSITION
from maze_jax.world.data.dataset import WalkDataset
from maze_jax.world.data.walks import Walk, first_on_each_map, walk_layouts
from maze_jax.world.predictor import Predictor
from maze_jax.world.scores.world_scores import Certificate, Failure

_LISTED = 100


def check_certifiable(predictor: Predictor) -> None:
    if predictor.config.readout != "pointer":
        raise InputError("--certify needs a model with a discrete state: cellular, with the pointer readout")


def certify(predictor: Predictor, parameters: Parameters, dataset: WalkDataset) -> Certificate:
    """Checks each distinct maze of the dataset.

    A maze is certified if the model starts on the right cell, and agrees with the environment on every action from
    every cell where a walk can stop. The model's state is that cell alone, so by induction every answer is right.
    """
    check_certifiable(predictor)
    dataset = dataset.subset(first_on_each_map(dataset.walks))
    starts_right, stops_RHW, true_RHW42, predicted_RHW42 = predictor.apply(_compare, parameters, dataset.walks)
    wrong_RHW4 = stops_RHW[..., None] & np.any(true_RHW42 != predicted_RHW42, -1)
    certified_R = starts_right & ~wrong_RHW4.any((1, 2, 3))
    failures = [
        Failure(
            maze=dataset.source(maze),
            cell=[row, column],
            action=ACTION_WORDS[action],
            truth=true_RHW42[maze, row, column, action].tolist(),
            prediction=predicted_RHW42[maze, row, column, action].tolist(),
        )
        for maze, row, column, action in np.argwhere(wrong_RHW4)[:_LISTED].tolist()
    ]
    return Certificate(
        mazes=len(dataset),
        certified=float(certified_R.mean()),
        interval=mean_interval(certified_R, walk_layouts(dataset.walks)),
        transitions=4 * int(stops_RHW.sum()),
        wrong_transitions=int(wrong_RHW4.sum()),
        wrong_starts=int(np.sum(~starts_right)),
        failures=failures,
    )


def _compare(model: WorldModel, walk: Walk, answer_budget: int) -> tuple[jax.Array, ...]:
    """Returns whether the model starts right, the cells where a walk can stop, and the true and predicted moves."""
    maze = walk.maze
    rows, columns = maze.canvas
    moves = model.move_table(POSITION.encode(walk))
    assert moves is not None
    first, predicted = moves
    true = transitions(maze)

    def as_cells(table: jax.Array) -> jax.Array:
        return jax.numpy.stack(divmod(table, columns), -1).reshape(rows, columns, 4, 2).astype(np.uint8)

    stops = reachable(maze, true).reshape(rows, columns)
    return first == maze.start[0] * columns + maze.start[1], stops, as_cells(true), as_cells(predicted)
