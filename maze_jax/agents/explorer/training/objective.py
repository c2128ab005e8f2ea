"""The explorer's batches and loss.

A row is one walk. At a few moments of it the network gets the notes so far, and is asked about some cells.
Shapes: T steps, S moments, C cells of the canvas, Q cells asked about, A actions asked about at each.
"""

import dataclasses
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax

from maze_jax.agents.explorer import grid
from maze_jax.agents.explorer.network import ANY_SENTENCE, DIRECTIONS, ExplorerNetwork, Memory, Note
from maze_jax.agents.explorer.training.labels import Explored, Labels, labels
from maze_jax.agents.explorer.training.walks import Walk, walk
from maze_jax.agents.hearing import Context
from maze_jax.agents.telling import context_of
from maze_jax.aliases import Json
from maze_jax.config.players import ExplorerConfig
from maze_jax.env.cells import BOMB, LOOK
from maze_jax.env.maze import Maze
from maze_jax.env.rules import EventKind
from maze_jax.env.variants import RULES
from maze_jax.nn.spec import ModuleSpec
from maze_jax.training.objective import BatchInputs, Loss, Objective, Weights
from maze_jax.trees import take

_MOMENTS = 6
_NOTES_A_CELL = 3
_QUERIES = 16
_GAIN_WEIGHT = 2
_SENTENCE_HIDDEN = 0.3  # The share of questions about the next cell that are asked as the planner asks them.
_VISITED_PREFERENCE = 1.5  # A log-weight. The search asks only about cells that the player has stood in.


class Moment(NamedTuple):
    """The questions at one moment of a walk, and their answers. `asked` masks actions that the maze does not list."""

    context: Context
    links: jax.Array
    cells: jax.Array
    actions: jax.Array
    given: jax.Array
    asked: jax.Array
    labels: Labels


class Lesson(NamedTuple):
    """A walk's notes [T], the first moment that has each (S for none), and the moments [S]."""

    notes: Note
    first_moment: jax.Array
    moments: Moment


@dataclasses.dataclass(frozen=True, eq=False)
class ExplorerObjective(Objective[Lesson]):
    config: ExplorerConfig
    spec: ModuleSpec[ExplorerNetwork]
    pool: Maze
    origin: Json

    metric_names = ("accuracy", "sentence_loss", "cell_loss", "gain_loss")
    max_rows_on_cpu = 4

    def provenance(self) -> Json:
        return self.origin

    def constants(self) -> Maze:
        return self.pool

    def draw(self, inputs: BatchInputs) -> Lesson:
        def row(key: jax.Array) -> Lesson:
            maze_key, lesson_key = jax.random.split(key)
            maze = take(inputs.constants, jax.random.randint(maze_key, (), 0, len(self.pool.tiles)))
            return draw_lesson(lesson_key, maze, self.config)

        return jax.vmap(row)(inputs.row_keys)

    def loss(self, weights: Weights, batch: Lesson, row_keys: jax.Array) -> Loss:
        network = self.spec.bind(weights.trainable)
        moments = batch.moments
        frames = jax.vmap(lambda lesson: frames_of(network, lesson))(batch)
        predict = jax.vmap(jax.vmap(network.predict))
        predicted = predict(
            Memory(frames, moments.links), moments.context, moments.cells, moments.actions, moments.given
        )

        truth = moments.labels
        chex.assert_equal_shape([predicted.gain, truth.gain, moments.asked])
        losses = {
            "sentence_loss": _cross_entropy(predicted.sentence, truth.sentence),
            "cell_loss": _cross_entropy(predicted.next_cell, truth.next_cell),
            "gain_loss": optax.sigmoid_binary_cross_entropy(predicted.gain, truth.gain),
        }
        total = losses["sentence_loss"] + losses["cell_loss"] + _GAIN_WEIGHT * losses["gain_loss"]
        total += optax.sigmoid_binary_cross_entropy(predicted.waste, truth.waste)
        metrics = losses | {"accuracy": predicted.sentence.argmax(-1) == truth.sentence}
        count = moments.asked.sum()
        sums = {name: (jnp.sum(values * moments.asked), count) for name, values in metrics.items()}
        return Loss(jnp.sum(total * moments.asked), count, sums)


def frames_of(network: ExplorerNetwork, lesson: Lesson) -> jax.Array:
    """Returns the memory's frame at each moment, as [S, C, D]."""
    moments, cells = lesson.moments.links.shape[:2]
    written_TN, values_TND = network.write(lesson.notes, round(cells**0.5))
    added = jnp.zeros((moments, cells, network.channels))
    added = added.at[lesson.first_moment[:, None], written_TN].add(values_TND, mode="drop")
    return jnp.tensordot(jnp.tri(moments), added, 1)


def draw_lesson(key: jax.Array, maze: Maze, config: ExplorerConfig) -> Lesson:
    """Walks through a maze, and labels some moments of the walk."""
    walk_key, time_key, question_key = jax.random.split(key, 3)
    walked = walk(walk_key, maze, RULES[config.data.rules], config.data.walk_steps)
    # Only new notes write anything. A lesson has room for nearly every walk's, and ends where they run out.
    capacity = min(config.data.walk_steps, _NOTES_A_CELL * maze.tiles.size)
    walked = walked._replace(is_new=walked.is_new & (jnp.cumsum(walked.is_new) <= capacity))
    # Moments are spread evenly over the notes and not over time, since a long walk mostly repeats itself.
    notes_T = jnp.cumsum(walked.is_new)
    shares_S = (jnp.arange(_MOMENTS) + jax.random.uniform(time_key, (_MOMENTS,))) / _MOMENTS
    times_S = jnp.sum(notes_T <= shares_S[:, None] * (notes_T[-1] - 1), 1)
    moments = jax.vmap(lambda key, time: _moment(key, maze, config, walked, time))(
        jax.random.split(question_key, _MOMENTS), times_S
    )
    steps_T = jnp.arange(len(notes_T))
    first_moment = jnp.where(walked.is_new, jnp.sum(times_S <= steps_T[:, None], 1), _MOMENTS)
    kept = jnp.nonzero(walked.is_new, size=capacity, fill_value=-1)[0]
    return Lesson(take(walked.notes, kept), jnp.where(kept < 0, _MOMENTS, first_moment[kept]), moments)


def _moment(key: jax.Array, maze: Maze, config: ExplorerConfig, walked: Walk, time: jax.Array) -> Moment:
    """Returns the questions that are asked just before a step."""
    assert maze.grenades is not None and maze.flashlight is not None
    side = maze.canvas[0]
    cells = side * side
    notes = walked.notes
    steps_T = jnp.arange(len(notes.cell))
    past_T = steps_T < time
    state = take(walked.states, time)
    explored = Explored(
        visited_C=jnp.any((notes.cell == jnp.arange(cells)[:, None]) & (steps_T <= time), 1),
        chest=jnp.any(past_T & (walked.kinds == EventKind.CHEST_LOCKED)),
        exit=jnp.any(
            past_T & ((walked.kinds == EventKind.NEEDS_TREASURE) | (walked.kinds == EventKind.NEEDS_EXIT_KEY))
        ),
    )
    # The latest link wins, since its time is in the high digits.
    stamped_T = jnp.where(past_T & (notes.next_cell != notes.cell), steps_T * cells + notes.next_cell, -1)
    stamped_C4 = jnp.full((cells, DIRECTIONS), -1).at[notes.cell, notes.action % DIRECTIONS].max(stamped_T)
    links = jnp.where(stamped_C4 < 0, cells, stamped_C4 % cells)

    cell_key, action_key, given_key = jax.random.split(key, 3)
    board_C = grid.on_board(maze.size, side)
    preference_C = jnp.where(board_C, _VISITED_PREFERENCE * explored.visited_C, -jnp.inf)
    cells_Q = jax.lax.top_k(preference_C + jax.random.gumbel(cell_key, (cells,)), _QUERIES)[1]
    # Each cell is asked about its four moves, and about one of the maze's other actions.
    draws_Q1 = jax.random.randint(action_key, (_QUERIES, 1), 0, 2 * DIRECTIONS)
    bombs_Q1 = maze.grenades.enabled & ~(maze.flashlight.enabled & (draws_Q1 < DIRECTIONS))
    other_Q1 = jnp.where(bombs_Q1, BOMB, LOOK) + draws_Q1 % DIRECTIONS
    actions_QA = jnp.concatenate([jnp.broadcast_to(jnp.arange(DIRECTIONS), (_QUERIES, DIRECTIONS)), other_Q1], 1)
    asked_QA = board_C[cells_Q, None] & ((actions_QA < LOOK) | maze.grenades.enabled | maze.flashlight.enabled)

    truth = labels(maze, RULES[config.data.rules], state, explored, cells_Q, actions_QA)
    given = jnp.where(jax.random.bernoulli(given_key, _SENTENCE_HIDDEN, actions_QA.shape), ANY_SENTENCE, truth.sentence)
    return Moment(context_of(maze, state), links, cells_Q, actions_QA, given, asked_QA, truth)


def _cross_entropy(logits: jax.Array, classes: jax.Array) -> jax.Array:
    # With one-hot labels the gradient is a subtraction. Integer labels would need a scatter, which is slow on a CPU.
    return optax.softmax_cross_entropy(logits, jax.nn.one_hot(classes, logits.shape[-1]))
