"""What a walk's answer is, and how a walk becomes the `Example` that a model sees.

An answer is either the last position (`POSITION`) or a sentence for each action (`SENTENCE`). All that differs between
the two is a method of `AnswerFormat`, so no other file needs to ask which it has.

Shapes: R walks, A answers of each walk, N bytes of an answer.
"""

import abc
import dataclasses
import functools
import re
from collections.abc import Callable, Iterable

import jax
import jax.numpy as jnp
import msgspec
import numpy as np

from maze_jax.aliases import Tree
from maze_jax.env.cells import MOVES, Side, Tile
from maze_jax.env.maze import Maze
from maze_jax.env.rules import Trajectory, initial_state, rollout, step
from maze_jax.errors import InputError
from maze_jax.models.base import WorldModel
from maze_jax.models.tokens import (
    PAD,
    SENTENCE_BYTES,
    SENTENCE_TOKENS,
    Example,
    answer_text,
    cut_after,
    digits_of_pairs,
    hide_map,
    position_tokens,
)
from maze_jax.text.sentences import ABSENT, SENTENCES, UNKNOWN, position_text, sentence_for, sentence_text
from maze_jax.trees import Array, stack, take
from maze_jax.world.data.records import Record
from maze_jax.world.data.walks import NO_POSITION, Walk, ends_outside

_POSITION_ANSWER = re.compile(r"<POS>\(-?[0-9]+, -?[0-9]+\)</POS>")
_SENTENCE_ANSWERS = set(map(sentence_text, range(len(SENTENCES))))
_BYTES_OF_SENTENCE = (SENTENCE_TOKENS != PAD).sum(1)
_BYTES_OF_SENTENCE[ABSENT] = SENTENCE_BYTES  # The model will write its own, which may be this long.
_BUDGET_ROUNDING = 64  # Sets of the same kind then share a compiled program.


class AnswerFormat(abc.ABC):
    """One kind of answer. A method takes either one `walk` on the device, or many `walks` as NumPy arrays."""

    is_trace: bool  # Whether each action has an answer.
    name: str
    tag: str

    @abc.abstractmethod
    def replay(self, walk: Walk, may_win: Array | bool = False) -> tuple[Walk, Trajectory]:
        """Returns the walk with the environment's own answers, and the trajectory that they come from."""

    @abc.abstractmethod
    def stay_put(self, walk: Walk) -> Walk:
        """Returns the walk with the answers of a player who never leaves the first cell."""

    @abc.abstractmethod
    def values(self, walks: Walk) -> jax.Array:
        """Returns the answers as rows of numbers, [..., A, any], which are equal where the answers are."""

    @abc.abstractmethod
    def asked(self, walks: Walk) -> np.ndarray:
        """Returns a mask [R, A] of the answers that are neither padding nor left out of the file."""

    @abc.abstractmethod
    def texts(self, walks: Walk) -> list[list[str]]:
        """Returns the text of each walk's answers, with their tags."""

    @abc.abstractmethod
    def split(self, prediction: str) -> list[str]:
        """Splits one record's prediction into its answers."""

    @abc.abstractmethod
    def is_well_formed(self, answer: str) -> bool:
        """Returns whether some walk could have this answer."""

    @abc.abstractmethod
    def usable(self, record: Record, depth: int | None, *, needs_targets: bool) -> Record:
        """Returns the record cut at `depth`. It refuses a record whose answers cannot be used."""

    @abc.abstractmethod
    def text_bytes(self, walks: Walk) -> np.ndarray:
        """Returns the number of bytes that each walk's answers add to its text."""

    @abc.abstractmethod
    def max_text_bytes(self, size: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Returns a bound on `text_bytes` for generated walks."""

    @abc.abstractmethod
    def budgets(self, walks: Walk) -> np.ndarray:
        """Returns, for each walk, the static number that sizes the array of `tokens`. A larger one serves too."""

    @abc.abstractmethod
    def tokens(self, walk: Walk, budget: int) -> tuple[jax.Array, int]:
        """Returns the answers' bytes [A, N], and a bound on how many of them are not padding."""

    @abc.abstractmethod
    def decode(self, model: WorldModel, encode: Callable[[int], Example], walk: Walk, budget: int) -> jax.Array:
        """Returns the model's own answers [A, N]. `encode` gives the walk's example for a budget."""

    @abc.abstractmethod
    def decoded_texts(self, tokens_RAN: np.ndarray, walks: Walk) -> list[list[str]]:
        """Returns the results of `decode` as text, in the form in which `texts` gives the truth."""

    def encode(
        self, walk: Walk, budget: int = 0, has_map: jax.Array | bool = True, reveal_map: bool = False
    ) -> Example:
        """Returns what a model may see of a walk. `reveal_map` keeps the map's picture where the text has no map."""
        characters = walk.characters()
        answers, answer_bytes = self.tokens(walk, budget)
        if has_map is not True and not reveal_map:
            characters = jnp.where(has_map, characters, hide_map(characters, walk.maze.size))
        return Example(
            characters=characters,
            size=walk.maze.size,
            start=walk.maze.start,
            has_map=jnp.asarray(has_map),
            actions=walk.actions.astype(jnp.int32),
            length=walk.length,
            answers=answers,
            position=walk.position,
            is_trace=self.is_trace,
            answer_bytes=answer_bytes,
        )

    def answered(self, walk: Walk) -> Walk:
        """Returns the walk as `replay` does, but as NumPy arrays and with an exit that opens."""
        return jax.device_get(_replayed(self, walk))

    def walk_in(self, maze: Maze, actions: Iterable[int]) -> Walk:
        """Returns a batch of one walk, which takes these actions and has their true answers."""
        moves = np.array(list(actions), np.int8)
        fields: list[Tree] = [moves, np.int32(len(moves)), maze.start, np.full(len(moves), ABSENT, np.int16)]
        return stack([self.answered(Walk(maze, *fields))])


@dataclasses.dataclass(frozen=True)
class Encoder:
    """Turns a walk into the example of one run.

    Attributes:
        answers: the format of the task's answers.
        context: `map`, `start` or `mixed`, as `config.data.context`.
        reveal_map: as `config.data.reveal_map`.
        points_at_cell: whether the model answers by choosing a cell of the board.
    """

    answers: AnswerFormat
    context: str
    reveal_map: bool
    points_at_cell: bool

    def __call__(self, walk: Walk, budget: int = 0, has_map: jax.Array | None = None) -> Example:
        """Encodes one walk. Unless `has_map` says otherwise, mixed contexts give the harder one, without the map."""
        shows_map = self.context == "map" if has_map is None else has_map
        return self.answers.encode(self.within_reach(walk), budget, shows_map, self.reveal_map)

    def within_reach(self, walks: Walk) -> Walk:
        """Returns the walks with answers that the model can give."""
        if not self.points_at_cell:
            return walks
        # A pointer cannot name the cell beyond the exit, so its answer to a win is the exit's cell.
        return walks.replace(position=walks.position.clip(0, walks.maze.size - 1))


class PositionFormat(AnswerFormat):
    """One answer for a walk: the cell where it ends, or after a win the cell beyond the exit."""

    is_trace = False
    name = "a position record"
    tag = "<POS>"

    def replay(self, walk: Walk, may_win: Array | bool = False) -> tuple[Walk, Trajectory]:
        # Unless the walk may win, the exit stays shut: its key is taken off the board and out of the player's hands.
        state = initial_state(walk.maze)
        is_removed = (walk.maze.tiles == Tile.EXIT_KEY) & jnp.logical_not(may_win)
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
        return bool(_POSITION_ANSWER.fullmatch(answer))

    def usable(self, record: Record, depth: int | None, *, needs_targets: bool) -> Record:
        if not needs_targets:
            return record
        if record.position is None:
            raise InputError("the target is missing: the record has no 'target'")
        row, column = record.position
        rows, columns = record.map.size
        steps_off_board = max(-row, row + 1 - rows, 0) + max(-column, column + 1 - columns, 0)
        if steps_off_board > 1:
            raise InputError(f"the target {record.position} is off the board, and not a cell beyond its exit")
        return record

    def text_bytes(self, walks: Walk) -> np.ndarray:
        wins = ends_outside(walks) & self.asked(walks)[:, 0]  # A cell beyond the exit may take a byte more.
        return self.max_text_bytes(np.asarray(walks.maze.size), np.asarray(walks.length)) + wins

    def max_text_bytes(self, size: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return len("<POS>(, )</POS>") + digits_of_pairs(size - 1)

    def budgets(self, walks: Walk) -> np.ndarray:
        # The budget is 1 if a position may be off the board, and else 0.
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


class SentenceFormat(AnswerFormat):
    """An answer for each action: the sentence that the game prints."""

    is_trace = True
    name = "a text trace"
    tag = "<TXT>"

    def replay(self, walk: Walk, may_win: Array | bool = False) -> tuple[Walk, Trajectory]:
        trajectory = rollout(walk.maze, walk.actions)  # A trace may always win.
        sentences = jnp.where(walk.active, sentence_for(walk.actions, trajectory.events), ABSENT)
        return walk.replace(position=trajectory.states.position[walk.length - 1], sentences=sentences), trajectory

    def stay_put(self, walk: Walk) -> Walk:
        # Every action is taken from the first cell, empty-handed.
        events = jax.vmap(lambda action: step(walk.maze, initial_state(walk.maze), action)[1])(walk.actions)
        return walk.replace(sentences=sentence_for(walk.actions, events))

    def values(self, walks: Walk) -> jax.Array:
        return walks.sentences[..., None]

    def asked(self, walks: Walk) -> np.ndarray:
        return np.asarray(walks.active & (walks.sentences != ABSENT))

    def texts(self, walks: Walk) -> list[list[str]]:
        rows = zip(walks.sentences.tolist(), walks.length.tolist(), strict=True)
        return [list(map(sentence_text, sentences[:length])) for sentences, length in rows]

    def split(self, prediction: str) -> list[str]:
        return list(map(str.strip, prediction.strip().split("\n")))

    def is_well_formed(self, answer: str) -> bool:
        return answer in _SENTENCE_ANSWERS

    def usable(self, record: Record, depth: int | None, *, needs_targets: bool) -> Record:
        sentences = (record.sentences or ())[:depth]
        if UNKNOWN in sentences:
            raise InputError(f"the game never prints the sentence of action {sentences.index(UNKNOWN) + 1}")
        if needs_targets and ABSENT in sentences:
            raise InputError(f"the target is missing: action {sentences.index(ABSENT) + 1} has no <TXT>")
        return msgspec.structs.replace(record, actions=record.actions[:depth], sentences=sentences)

    def text_bytes(self, walks: Walk) -> np.ndarray:
        newlines = np.asarray(walks.length) - 1
        return _sentence_bytes(walks) + newlines

    def max_text_bytes(self, size: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return actions * (SENTENCE_BYTES + 1) - 1

    def budgets(self, walks: Walk) -> np.ndarray:
        # The budget is the bytes of all sentences, rounded up. With a budget of 0, each may be the longest.
        return -(-_sentence_bytes(walks) // _BUDGET_ROUNDING) * _BUDGET_ROUNDING

    def tokens(self, walk: Walk, budget: int) -> tuple[jax.Array, int]:
        answers = jnp.asarray(SENTENCE_TOKENS)[jnp.where(walk.active, walk.sentences, ABSENT)]
        return answers, budget or answers.size

    def decode(self, model: WorldModel, encode: Callable[[int], Example], walk: Walk, budget: int) -> jax.Array:
        example = encode(budget)

        def next_sentence(history: jax.Array, at: jax.Array) -> tuple[jax.Array, jax.Array]:
            question = example.replace(answers=history, length=jnp.minimum(at + 1, example.length))
            decoded = cut_after(model.decode(question), "</TXT>")
            # Later steps read the given sentence, or the model's own where that is absent.
            sentence = jnp.where(walk.sentences[at] == ABSENT, decoded, example.answers[at])
            return history.at[at].set(sentence), decoded

        _, decoded_AN = jax.lax.scan(next_sentence, jnp.full_like(example.answers, PAD), jnp.arange(len(walk.actions)))
        return decoded_AN

    def decoded_texts(self, tokens_RAN: np.ndarray, walks: Walk) -> list[list[str]]:
        rows = zip(tokens_RAN, walks.length.tolist(), strict=True)
        return [list(map(answer_text, answers[:length].tolist())) for answers, length in rows]


POSITION: AnswerFormat = PositionFormat()
SENTENCE: AnswerFormat = SentenceFormat()


def format_for(task: str) -> AnswerFormat:
    """Returns the format of a task's answers."""
    return SENTENCE if task == "text" else POSITION


def format_of(record: Record) -> AnswerFormat:
    """Returns the format of a record's answers."""
    return SENTENCE if record.is_trace else POSITION


@functools.partial(jax.jit, static_argnums=0)
def _replayed(answers: AnswerFormat, walk: Walk) -> Walk:
    return answers.replay(walk, may_win=True)[0]


def _sentence_bytes(walks: Walk) -> np.ndarray:
    return np.sum(_BYTES_OF_SENTENCE[np.asarray(walks.sentences)] * np.asarray(walks.active), 1)
