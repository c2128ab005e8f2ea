"""One answer for a walk: the cell where it ends, or after a win the cell beyond the exit."""

import re
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.env.cells import MOVES, Side, Tile
from maze_jax.env.rules import Trajectory, initial_state, rollout
from maze_jax.errors import InputError
from maze_jax.models.base import WorldModel
from maze_jax.models.tokens import PAD, Example, answer_text, digits_of_pairs, position_tokens
from maze_jax.text.sentences import position_text
from maze_jax.trees import Array, take
from maze_jax.world.answers.base import AnswerFormat
from maze_jax.world.data.records import Record
from maze_jax.world.data.walks import NO_POSITION, Walk, ends_outside

_ANSWER = re.compile(r"<POS>\(-?[0-9]+, -?[0-9]+\)</POS>")


class PositionFormat(AnswerFormat):
    is_trace, name, tag = False, "a position record", "<POS>"

    def replay(self, walk: Walk, may_win: Array | bool = False) -> tuple[Walk, Trajectory]:
        """The exit stays shut unless `may_win`."""
        state, is_removed = initial_state(walk.maze), (walk.maze.tiles == Tile.EXIT_KEY) & jnp.logical_not(may_win)
        maze = walk.maze.replace(tiles=jnp.where(is_removed, 0, walk.maze.tiles).astype(jnp.int8))
        trajectory = rollout(maze, walk.actions, state.replace(has_exit_key=state.has_exit_key & may_win))
        last = take(trajectory.states, walk.length - 1)
        way_out = jnp.argmax(jnp.asarray(maze.sides)[*last.position] == Side.EXIT)
        return walk.replace(position=last.position + last.won * jnp.asarray(MOVES)[way_out]), trajectory

    def stay_put(self, walk: Walk) -> Walk:
        return walk.replace(position=walk.maze.start)

    def values(self, walks: Walk) -> jax.Array:
        return walks.position[..., None, :]

    def asked(self, walks: Walk) -> np.ndarray:
        return np.any(np.asarray(walks.position) != NO_POSITION, 1, keepdims=True)

    def texts(self, walks: Walk) -> list[list[str]]:
        return [[position_text(position)] for position in walks.position.tolist()]

    def split(self, prediction: str) -> list[str]:
        return [prediction.strip()]

    def is_well_formed(self, answer: str) -> bool:
        return bool(_ANSWER.fullmatch(answer))

    def usable(self, record: Record, depth: int | None, *, needs_targets: bool) -> Record:
        if needs_targets:
            if record.position is None:
                raise InputError("the target is missing: the record has no 'target'")
            (row, column), (rows, columns) = record.position, record.map.size
            if max(-row, row + 1 - rows, 0) + max(-column, column + 1 - columns, 0) > 1:
                raise InputError(f"the target {record.position} is off the board, and not a cell beyond its exit")
        return record

    def text_bytes(self, walks: Walk) -> np.ndarray:
        wins = ends_outside(walks) & self.asked(walks)[:, 0]  # A cell beyond the exit may take a byte more.
        return self.max_text_bytes(np.asarray(walks.maze.size), np.asarray(walks.length)) + wins

    def max_text_bytes(self, size: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return len("<POS>(, )</POS>") + digits_of_pairs(size - 1)

    def budgets(self, walks: Walk) -> np.ndarray:
        """1 if a position may be off the board."""
        return np.full(len(walks.length), int(ends_outside(walks).any()))

    def tokens(self, walk: Walk, budget: int) -> tuple[jax.Array, int]:
        answer = position_tokens(walk.position, walk.maze.canvas, may_leave=budget > 0)
        return answer[None], len(answer)

    def decode(self, model: WorldModel, encode: Callable[[int], Example], walk: Walk, budget: int) -> jax.Array:
        question = encode(1).without_answers()  # Any walk may win, and then its answer may be a byte longer.
        decoded = model.decode(question)
        return jnp.pad(decoded, (0, max(question.answers.size - len(decoded), 0)), constant_values=PAD)[None]

    def decoded_texts(self, tokens_RAN: np.ndarray, walks: Walk) -> list[list[str]]:
        # The spare byte is only for closing the answer of a win.
        return [[answer_text(row if row[-1] == ord(">") else row[:-1])] for row in tokens_RAN[:, 0].tolist()]


class ForeignFormat(PositionFormat):
    """Positions under rules that we do not know. Their labels are trusted."""

    is_foreign = True

    def replay(self, walk: Walk, may_win: Array | bool = False) -> tuple[Walk, Trajectory]:
        raise needs_our_rules("replaying a walk")


def needs_our_rules(subject: str) -> InputError:
    return InputError(f"{subject} needs our rules, but this run learned those of another simulator (data.foreign)")
