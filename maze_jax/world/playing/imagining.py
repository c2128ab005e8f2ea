"""Where a model thinks that each action leads. Nothing here knows a rule of the game.

Shapes: N mazes on a canvas of C cells, row by row. A table [C, 4] holds the next cell for each cell and action.
"""

import functools
import itertools
import re
from collections.abc import Sequence

import jax
import numpy as np
from absl import logging

from maze_jax.aliases import Tree
from maze_jax.env.maze import Maze
from maze_jax.errors import InputError
from maze_jax.models.base import WorldModel
from maze_jax.nn.spec import Parameters
from maze_jax.trees import take
from maze_jax.world.answers import POSITION
from maze_jax.world.data import lengths
from maze_jax.world.data.walks import Shape, Walk, blank_walks
from maze_jax.world.predictor import PerWalk, Predictor

NO_ANSWER = -1  # The model names no cell of the board, or was never asked.
_CELL = re.compile(r"<POS>\(([0-9]+), ([0-9]+)\)</POS>")
_Question = tuple[int, int, list[int]]  # A maze, a cell, and a walk whose last action leaves that cell.
_SHORTEST_PADDING = 8  # Walks are padded to a multiple of this, so that few programs are compiled.


def check_can_plan(predictor: Predictor) -> None:
    if predictor.config.is_text:
        raise InputError("this model cannot plan: it predicts sentences, which do not say where an action leads")


def imagine(predictor: Predictor, parameters: Parameters, mazes: Maze) -> np.ndarray:
    """Returns the model's table for each maze: [N, C, 4]."""
    # Trained on single steps, a model knows only the moves from the cell that shows the player.
    if predictor.config.task == "per_step" or predictor.model_class.move_table is WorldModel.move_table:
        return _explore(predictor, parameters, mazes)
    ends_NHW42 = predictor.apply(_move_table(predictor), parameters, as_walks(mazes, [[0]] * len(mazes.start)))
    if ends_NHW42 is None:  # A model may have a table under some of its settings only.
        return _explore(predictor, parameters, mazes)
    padding = np.subtract(mazes.canvas, ends_NHW42.shape[1:3])
    ends_NHW42 = np.pad(ends_NHW42, [(0, 0), (0, padding[0]), (0, padding[1]), (0, 0), (0, 0)])
    return (ends_NHW42 @ np.array([mazes.canvas[1], 1], np.int32)).reshape(len(ends_NHW42), -1, 4)


def as_walks(mazes: Maze, actions: Sequence[Sequence[int]], padding: int = 1) -> Walk:
    """Returns a walk in each maze, without answers. Their length is padded to a multiple of `padding`."""
    width = -(-max(map(len, actions)) // padding) * padding
    walks: Tree = blank_walks(Shape(*mazes.canvas, width), len(actions)).replace(maze=mazes)
    walks.length[:] = list(map(len, actions))
    walks.actions[walks.active] = list(itertools.chain(*actions))
    return walks


@functools.lru_cache(maxsize=8)  # The same function finds its compiled program again.
def _move_table(predictor: Predictor) -> PerWalk:
    def next_cells(model: WorldModel, walk: Walk, answer_budget: int) -> jax.Array | None:
        """Returns the row and the column that each action leads to from each cell, [H, W, 4, 2], if it has a table."""
        table = model.move_table(predictor.encode(walk).without_answers())
        if table is None:
            return None
        rows, columns = walk.maze.canvas
        if table.next_cell.shape != (rows * columns, 4):
            name = predictor.config.model.name
            raise InputError(f"{name}: move_table gave shape {table.next_cell.shape}, not {(rows * columns, 4)}")
        return jax.numpy.stack(divmod(table.next_cell, columns), -1).reshape(rows, columns, 4, 2)

    return next_cells


def _explore(predictor: Predictor, parameters: Parameters, mazes: Maze) -> np.ndarray:
    """Fills the tables breadth first. For each cell that the model names, it asks about each action from there."""
    rows, columns = mazes.canvas
    tables = np.full((len(mazes.start), rows * columns, 4), NO_ANSWER, np.int32)
    # For each maze and newly named cell, the walk that leads there.
    frontier: dict[tuple[int, int], list[int]] = {
        (maze, row * columns + column): [] for maze, (row, column) in enumerate(mazes.start.tolist())
    }
    seen = set(frontier)
    cut_short: set[int] = set()
    while frontier:
        questions = [(*place, [*walk, action]) for place, walk in frontier.items() for action in range(4)]
        fitting = predictor.fits_context(lengths.of_walks(_walks_of(predictor, mazes, questions), POSITION))
        cut_short |= {maze for (maze, _, _), fits in zip(questions, fitting, strict=True) if not fits}
        questions = list(itertools.compress(questions, fitting))
        if not questions:
            break
        frontier = {}
        for (maze, cell, walk), end in zip(questions, _ask(predictor, parameters, mazes, questions), strict=True):
            tables[maze, cell, walk[-1]] = end
            if end != NO_ANSWER and (maze, end) not in seen:
                seen.add((maze, end))
                frontier[maze, end] = walk
    if cut_short:
        logging.warning(
            "In %d mazes, some walks are too long for the model's context, and were not tried.", len(cut_short)
        )
    return tables


def _walks_of(predictor: Predictor, mazes: Maze, questions: Sequence[_Question]) -> Walk:
    """Returns the questions as walks. A model of single steps gets the player on the cell, as in its training."""
    rows, cells, actions = zip(*questions, strict=True)
    asked = take(mazes, np.array(rows))
    if predictor.config.task != "per_step":
        return as_walks(asked, actions, _SHORTEST_PADDING)
    start = np.stack(np.divmod(np.array(cells, np.int32), mazes.canvas[1]), 1)
    return as_walks(asked.replace(start=start), [walk[-1:] for walk in actions])


def _ask(predictor: Predictor, parameters: Parameters, mazes: Maze, questions: Sequence[_Question]) -> list[int]:
    """Returns the cell that the model names in answer to each question."""
    walks = _walks_of(predictor, mazes, questions)
    # There are always as many rows and as much padding, so that each round finds its program compiled.
    padded = take(walks, np.resize(np.arange(len(questions)), max(len(questions), predictor.rows_at_once(walks))))
    tokens = predictor.apply_whole(_decoder(predictor), parameters, padded)[: len(questions)]

    ends = []
    for [answer], (rows, columns) in zip(POSITION.decoded_texts(tokens, walks), walks.maze.size.tolist(), strict=True):
        cell = _CELL.fullmatch(answer)
        if cell and int(cell[1]) < rows and int(cell[2]) < columns:
            ends.append(int(cell[1]) * mazes.canvas[1] + int(cell[2]))
        else:
            ends.append(NO_ANSWER)
    return ends


@functools.lru_cache(maxsize=8)  # The same function finds its compiled program again.
def _decoder(predictor: Predictor) -> Tree:
    return lambda model, walk, budget: POSITION.decode(model, functools.partial(predictor.encode, walk), walk, budget)
