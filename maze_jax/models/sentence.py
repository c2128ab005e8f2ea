"""The shortest way to a model of one's own for text traces."""

import jax
import jax.numpy as jnp
import optax
from flax import nnx

from maze_jax.config.world import WorldConfig
from maze_jax.errors import InputError
from maze_jax.models.base import Score, WorldModel
from maze_jax.models.tokens import SENTENCE_TOKENS, Example
from maze_jax.text.sentences import SENTENCES


class SentenceModel(WorldModel):
    """A model for traces that gives a logit for each of the game's sentences. The loss and the text follow."""

    sentence_count = len(SENTENCES)

    def __init__(self, config: WorldConfig, rngs: nnx.Rngs) -> None:
        if not config.is_text:
            raise InputError(f"config.model.name: {config.model.name} chooses sentences, so it needs the text task")
        super().__init__(config, rngs)

    def sentence_logits(self, example: Example, earlier: jax.Array, key: jax.Array | None) -> jax.Array:
        """An array [T, `sentence_count`]. Row t may depend on `earlier[: t + 1]`, and on no later entry.

        Args:
            example: the map and the actions. Its answers are hidden.
            earlier: int32 [T], for each action the number of the sentence before it; `sentence_count` for the first.
            key: a random key, in training only.
        """
        raise NotImplementedError

    def score(self, example: Example, key: jax.Array | None = None) -> Score:
        sentences, logits = self._sentences_and_logits(example, key)
        nll = optax.softmax_cross_entropy_with_integer_labels(logits, sentences % self.sentence_count)
        return Score(nll * example.active, example.active * 1.0, example.active & (logits.argmax(-1) == sentences))

    def decode(self, example: Example) -> jax.Array:
        return jnp.asarray(SENTENCE_TOKENS)[self._sentences_and_logits(example, None)[1][example.last_answer].argmax()]

    def _sentences_and_logits(self, example: Example, key: jax.Array | None) -> tuple[jax.Array, jax.Array]:
        sentences = jnp.all(example.answers[:, None] == SENTENCE_TOKENS, -1).argmax(1)
        earlier = jnp.concatenate([jnp.full(1, self.sentence_count), sentences[:-1]])
        logits = self.sentence_logits(example.without_answers(), earlier, key).astype(jnp.float32)
        if logits.shape != (shape := (len(sentences), self.sentence_count)):
            raise InputError(f"{self.config.model.name}: sentence_logits gave shape {logits.shape}, not {shape}")
        return sentences, logits
