"""All that depends on what a walk's answer is. Shapes: R walks, A answers of each, N bytes of an answer."""

import abc
import functools
from collections.abc import Callable, Iterable

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.aliases import Tree
from maze_jax.env.maze import Maze
from maze_jax.env.rules import Trajectory
from maze_jax.models.base import WorldModel
from maze_jax.models.tokens import Example, hide_map
from maze_jax.text.sentences import ABSENT
from maze_jax.trees import Array, stack
from maze_jax.world.data.records import Record
from maze_jax.world.data.walks import Walk


class AnswerFormat(abc.ABC):
    """A method takes one walk on the device, or `walks` as NumPy arrays."""

    is_trace: bool  # Whether each action has an answer.
    is_foreign = False  # Whether the walks are another simulator's, so that our rules say nothing of them.
    name: str
    tag: str

    @abc.abstractmethod
    def replay(self, walk: Walk, may_win: Array | bool = False) -> tuple[Walk, Trajectory]:
        """The walk with the environment's own answers."""

    @abc.abstractmethod
    def stay_put(self, walk: Walk) -> Walk:
        """The walk with the answers of a player who never leaves the first cell."""

    @abc.abstractmethod
    def values(self, walks: Walk) -> jax.Array:
        """The answers as rows of numbers, [..., A, any], which are equal where the answers are."""

    @abc.abstractmethod
    def asked(self, walks: Walk) -> np.ndarray:
        """Marks the answers [R, A] that the walks have, without padding and without those that a file leaves out."""

    @abc.abstractmethod
    def texts(self, walks: Walk) -> list[list[str]]:
        """Each walk's answers, with their tags."""

    @abc.abstractmethod
    def split(self, prediction: str) -> list[str]:
        """The answers in one record's prediction."""

    @abc.abstractmethod
    def is_well_formed(self, answer: str) -> bool:
        """Whether some walk could have this answer."""

    @abc.abstractmethod
    def usable(self, record: Record, depth: int | None, *, needs_targets: bool) -> Record:
        """The record as far as `depth`, or a refusal."""

    @abc.abstractmethod
    def text_bytes(self, walks: Walk) -> np.ndarray:
        """The bytes that each walk's answers add to its text."""

    @abc.abstractmethod
    def max_text_bytes(self, size: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """A bound on `text_bytes` for generated walks."""

    @abc.abstractmethod
    def budgets(self, walks: Walk) -> np.ndarray:
        """For each walk, a number that `tokens` needs before compiling. A larger one serves too."""

    @abc.abstractmethod
    def tokens(self, walk: Walk, budget: int) -> tuple[jax.Array, int]:
        """The answers [A, N], and a bound on the bytes of them all."""

    @abc.abstractmethod
    def decode(self, model: WorldModel, encode: Callable[[int], Example], walk: Walk, budget: int) -> jax.Array:
        """The model's own answers [A, N]. `encode` gives the walk's example for a budget."""

    @abc.abstractmethod
    def decoded_texts(self, tokens_RAN: np.ndarray, walks: Walk) -> list[list[str]]:
        """What `decode` gave, as `texts` gives the truth."""

    def encode(
        self, walk: Walk, budget: int = 0, has_map: jax.Array | bool = True, reveal_map: bool = False
    ) -> Example:
        """What a model gets of a walk. `reveal_map` keeps the map's picture where the text has no MAP block."""
        characters, (answers, answer_bytes) = walk.characters(), self.tokens(walk, budget)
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
        """As `replay`, on the host, with an exit that opens."""
        return jax.device_get(_replayed(self, walk))

    def walk_in(self, maze: Maze, actions: Iterable[int]) -> Walk:
        """One row: these actions with their answers."""
        moves = np.array(list(actions), np.int8)
        fields: list[Tree] = [moves, np.int32(len(moves)), maze.start, np.full(len(moves), ABSENT, np.int16)]
        return stack([self.answered(Walk(maze, *fields))])


@functools.partial(jax.jit, static_argnums=0)
def _replayed(answers: AnswerFormat, walk: Walk) -> Walk:
    return answers.replay(walk, may_win=True)[0]
