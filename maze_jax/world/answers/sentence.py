"""An answer for each action: the sentence that the game prints."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import msgspec
import numpy as np

from maze_jax.env.rules import Trajectory, initial_state, rollout, step
from maze_jax.errors import InputError
from maze_jax.models.base import WorldModel
from maze_jax.models.tokens import PAD, SENTENCE_BYTES, SENTENCE_TOKENS, Example, answer_text, cut_after
from maze_jax.text.sentences import ABSENT, SENTENCES, UNKNOWN, sentence_for, sentence_text
from maze_jax.trees import Array
from maze_jax.world.answers.base import AnswerFormat
from maze_jax.world.data.records import Record
from maze_jax.world.data.walks import Walk

_BYTES = (SENTENCE_TOKENS != PAD).sum(1)
_BYTES[ABSENT] = SENTENCE_BYTES  # The model will write its own, which may be this long.
_BUDGET_ROUNDING = 64  # Sets of the same kind then share a compiled program.
_TEXTS = set(map(sentence_text, range(len(SENTENCES))))


class SentenceFormat(AnswerFormat):
    is_trace, name, tag = True, "a text trace", "<TXT>"

    def replay(self, walk: Walk, may_win: Array | bool = False) -> tuple[Walk, Trajectory]:
        """A trace may always win."""
        trajectory = rollout(walk.maze, walk.actions)
        sentences = jnp.where(walk.active, sentence_for(walk.actions, trajectory.events), ABSENT)
        return walk.replace(position=trajectory.states.position[walk.length - 1], sentences=sentences), trajectory

    def stay_put(self, walk: Walk) -> Walk:
        """Every action is taken from the first cell, empty-handed."""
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
        return answer in _TEXTS

    def usable(self, record: Record, depth: int | None, *, needs_targets: bool) -> Record:
        sentences = (record.sentences or ())[:depth]
        if UNKNOWN in sentences:
            raise InputError(f"the game never prints the sentence of action {sentences.index(UNKNOWN) + 1}")
        if needs_targets and ABSENT in sentences:
            raise InputError(f"the target is missing: action {sentences.index(ABSENT) + 1} has no <TXT>")
        return msgspec.structs.replace(record, actions=record.actions[:depth], sentences=sentences)

    def text_bytes(self, walks: Walk) -> np.ndarray:
        return _sentence_bytes(walks) + np.asarray(walks.length) - 1

    def max_text_bytes(self, size: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return actions * (SENTENCE_BYTES + 1) - 1

    def budgets(self, walks: Walk) -> np.ndarray:
        """The bytes of all sentences. Without a budget, each may be the longest."""
        return -(-_sentence_bytes(walks) // _BUDGET_ROUNDING) * _BUDGET_ROUNDING

    def tokens(self, walk: Walk, budget: int) -> tuple[jax.Array, int]:
        answers = jnp.asarray(SENTENCE_TOKENS)[jnp.where(walk.active, walk.sentences, ABSENT)]
        return answers, budget or answers.size

    def decode(self, model: WorldModel, encode: Callable[[int], Example], walk: Walk, budget: int) -> jax.Array:
        """The model reads the given earlier sentences, or its own where they are absent."""
        example = encode(budget)

        def next_sentence(answers: jax.Array, at: jax.Array) -> tuple[jax.Array, jax.Array]:
            question = example.replace(answers=answers, length=jnp.minimum(at + 1, example.length))
            decoded = cut_after(model.decode(question), "</TXT>")
            return answers.at[at].set(jnp.where(walk.sentences[at] == ABSENT, decoded, example.answers[at])), decoded

        return jax.lax.scan(next_sentence, jnp.full_like(example.answers, PAD), jnp.arange(len(walk.actions)))[1]

    def decoded_texts(self, tokens_RAN: np.ndarray, walks: Walk) -> list[list[str]]:
        rows = zip(tokens_RAN, walks.length.tolist(), strict=True)
        return [list(map(answer_text, answers[:length].tolist())) for answers, length in rows]


def _sentence_bytes(walks: Walk) -> np.ndarray:
    return np.sum(_BYTES[np.asarray(walks.sentences)] * np.asarray(walks.active), 1)
