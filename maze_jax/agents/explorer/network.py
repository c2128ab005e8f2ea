"""The explorer's world model: notes are written into a spatial memory, from which it predicts what an action does.

Shapes: C cells of a square canvas, D channels of memory, Q cells asked about, A actions asked about at each.
"""

import math
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from flax import nnx

from maze_jax.agents.explorer import grid
from maze_jax.agents.hearing import CONTEXT_FEATURES, SENTENCE_COUNT, Context, context_features

ANY_SENTENCE = SENTENCE_COUNT  # Asks where an action leads before its sentence is known.
DIRECTIONS = 4
VERBS = 3

_WRITE_RADIUS = 1
_READ_RADIUS = 2
_MOVE_RADIUS = 3  # Longer moves are found by attention, or copied from a note.
_PATCH = len(grid.diamond(_READ_RADIUS))
_MOVES = len(grid.diamond(_MOVE_RADIUS))
_WRITTEN = len(grid.diamond(_WRITE_RADIUS)) + 1
_PLACE_FEATURES = 11
_VOTE_SCALE = 4
_OFF_BOARD = -1e9


class Note(NamedTuple):
    """One step: in `cell` the player took `action`, heard `sentence`, and ended in `next_cell`."""

    cell: jax.Array
    action: jax.Array
    sentence: jax.Array
    next_cell: jax.Array


class Memory(NamedTuple):
    """All that one history of notes has left behind.

    Attributes:
        frame: float32 [C, D], the sum of what the notes wrote.
        links: int32 [C, 4], where an action in each direction last took the player from each cell, or C.
    """

    frame: jax.Array
    links: jax.Array


class Prediction(NamedTuple):
    """Logits for each cell and action that was asked about.

    Attributes:
        sentence: [Q, A, sentences], of what the game says.
        next_cell: [Q, A, C], of where the player ends, given the sentence that was passed in.
        gain: [Q, A], that the action gets, or leads over new ground to, something that a win still needs.
        waste: [Q, A], that it spends an item for nothing.
    """

    sentence: jax.Array
    next_cell: jax.Array
    gain: jax.Array
    waste: jax.Array


class ExplorerNetwork(nnx.Module):
    """Reads only the memory around a cell, and the memory's sum, so that thousands of hypotheses cost little.

    A network of your own subclasses this, and overrides `write`, `read` or `predict`.

    Args:
        width: of the hidden layers.
        layers: the number of residual blocks.
        channels: of the memory at each cell.
        rngs: for the first weights.
    """

    def __init__(self, width: int, layers: int, channels: int, rngs: nnx.Rngs) -> None:
        self.channels = channels
        head = max(width // 3, 1)
        self.head_width = head
        small = nnx.initializers.normal(0.2)
        self.note_sentence = nnx.Embed(
            DIRECTIONS * SENTENCE_COUNT, _WRITTEN * channels, embedding_init=small, rngs=rngs
        )
        self.note_offset = nnx.Embed(DIRECTIONS * (_MOVES + 1), _WRITTEN * channels, embedding_init=small, rngs=rngs)
        self.place = nnx.Linear(_PLACE_FEATURES, channels, rngs=rngs)
        self.context = nnx.Linear(CONTEXT_FEATURES, width, rngs=rngs)
        self.patch = nnx.Linear((_PATCH + 1) * channels, width, rngs=rngs)
        self.blocks = nnx.List([_Block(width, rngs) for _ in range(layers)])
        self.norm = nnx.RMSNorm(width, rngs=rngs)
        self.by_direction = nnx.Linear(width, DIRECTIONS * head, rngs=rngs)
        self.verb = nnx.Embed(VERBS, head, embedding_init=small, rngs=rngs)
        self.outcome = nnx.Linear(head, SENTENCE_COUNT + 2, rngs=rngs)
        self.given_action = nnx.Linear(head, head, rngs=rngs)
        self.given_sentence = nnx.Embed(DIRECTIONS * (SENTENCE_COUNT + 1), head, embedding_init=small, rngs=rngs)
        pointers = channels + _MOVES + _PATCH * DIRECTIONS
        self.pointer = nnx.Linear(head, pointers, kernel_init=nnx.initializers.zeros, rngs=rngs)

    def write(self, note: Note, side: int) -> tuple[jax.Array, jax.Array]:
        """Returns the cells [..., N] that notes write to, and what they add to the frame there, [..., N, D]."""
        around = jnp.asarray(grid.nearby(side, _WRITE_RADIUS))[note.cell]
        cells = jnp.concatenate([around, note.next_cell[..., None]], -1)
        direction = note.action % DIRECTIONS
        offset = jnp.asarray(grid.offset_classes(side, _MOVE_RADIUS))[note.cell, note.next_cell]
        values = self.note_sentence(note.sentence * DIRECTIONS + direction)
        values += self.note_offset(offset * DIRECTIONS + direction)
        return cells, values.reshape(*cells.shape, self.channels)

    def read(self, features_CD: jax.Array, context: Context, cells_Q: jax.Array) -> jax.Array:
        """Returns a hidden vector for each cell that is asked about, as [Q, width]."""
        side = math.isqrt(len(features_CD))
        patch_QN = jnp.asarray(grid.nearby(side, _READ_RADIUS))[cells_Q]
        patches = features_CD.at[patch_QN].get(mode="fill", fill_value=0).reshape(len(cells_Q), -1)
        # A sum and not a mean, so that the network can count what has been found.
        summary = jnp.broadcast_to(features_CD.sum(0) / 32, (len(cells_Q), self.channels))
        hidden = self.patch(jnp.concatenate([patches, summary], -1)) + self.context(context_features(context))
        for block in self.blocks:
            hidden = block(hidden)
        return self.norm(hidden)

    def predict(
        self, memory: Memory, context: Context, cells_Q: jax.Array, actions_QA: jax.Array, sentences_QA: jax.Array
    ) -> Prediction:
        """Predicts what some actions do in some cells. `sentences_QA` may hold `ANY_SENTENCE`."""
        chex.assert_shape([memory.frame, memory.links], [(None, self.channels), (None, DIRECTIONS)])
        chex.assert_shape([actions_QA, sentences_QA], (len(cells_Q), None))
        side = math.isqrt(len(memory.frame))
        board_C = grid.on_board(context.size, side)
        features_CD = jax.nn.relu(memory.frame + self.place(_place_features(context, side))) * board_C[:, None]
        hidden = self.read(features_CD, context, cells_Q)

        direction_QA = actions_QA % DIRECTIONS
        by_direction = self.by_direction(hidden).reshape(len(cells_Q), DIRECTIONS, self.head_width)
        by_action = jnp.take_along_axis(by_direction, direction_QA[..., None], 1)
        by_action = jax.nn.relu(by_action + self.verb(actions_QA // DIRECTIONS))
        outcome = self.outcome(by_action)

        given = self.given_action(by_action) + self.given_sentence(sentences_QA * DIRECTIONS + direction_QA)
        query, votes = jnp.split(self.pointer(jax.nn.relu(given)), [self.channels], -1)
        # A vote goes to a nearby cell, or to a cell that a nearby note led to.
        patch_QN = jnp.asarray(grid.nearby(side, _READ_RADIUS))[cells_Q]
        linked = memory.links.at[patch_QN].get(mode="fill", fill_value=len(board_C)).reshape(len(cells_Q), -1)
        candidates = jnp.concatenate([jnp.asarray(grid.nearby(side, _MOVE_RADIUS))[cells_Q], linked], -1)
        next_cell = (
            _VOTE_SCALE * jax.vmap(_tally, (0, 0, None))(votes, candidates, len(board_C)) + query @ features_CD.T
        )
        return Prediction(
            sentence=outcome[..., :SENTENCE_COUNT],
            next_cell=jnp.where(board_C, next_cell, _OFF_BOARD),
            gain=outcome[..., -2],
            waste=outcome[..., -1],
        )


class _Block(nnx.Module):
    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.norm = nnx.RMSNorm(width, rngs=rngs)
        self.up = nnx.Linear(width, width, rngs=rngs)
        self.down = nnx.Linear(width, width, rngs=rngs)

    def __call__(self, hidden: jax.Array) -> jax.Array:
        return hidden + self.down(jnp.square(jax.nn.relu(self.up(self.norm(hidden)))))


def _tally(votes_AN: jax.Array, candidates_N: jax.Array, cells: int) -> jax.Array:
    """Adds up the votes for each cell, as [A, C]."""
    return jnp.zeros((cells, len(votes_AN))).at[candidates_N].add(votes_AN.T, mode="drop").T


def _place_features(context: Context, side: int) -> jax.Array:
    """Describes where each cell lies on the board and from the start, as [C, 11]."""
    cells_C2 = grid.coordinates(side)
    from_start = cells_C2 - context.start
    distance = jnp.abs(from_start).sum(-1, keepdims=True)
    borders = [cells_C2 == 0, cells_C2 == context.size - 1]
    return jnp.concatenate(
        [*borders, cells_C2 / context.size, from_start / 8, distance / 8, distance == 0, distance == 1], -1
    )
