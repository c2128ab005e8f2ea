"""A recurrent policy, which is told what the explorer is told."""

import jax
import jax.numpy as jnp
from flax import nnx

from maze_jax.agents.hearing import CONTEXT_FEATURES, SENTENCE_COUNT, Context, context_features
from maze_jax.env.cells import ALL_ACTIONS

NOTHING_YET = -1  # The action and the sentence before the first step.
_UNLISTED_LOGIT = -1e9
_FEATURES = len(ALL_ACTIONS) + SENTENCE_COUNT + CONTEXT_FEATURES + 2


class PolicyNetwork(nnx.Module):
    """A GRU over the actions and their sentences. A network of your own subclasses this, and overrides its methods.

    Args:
        width: of the memory and the hidden layers.
        rngs: for the first weights.
    """

    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.width = width
        self.embed = nnx.Linear(_FEATURES, width, rngs=rngs)
        self.from_input = nnx.Linear(width, 3 * width, rngs=rngs)
        self.from_memory = nnx.Linear(width, 3 * width, rngs=rngs)
        self.mix = nnx.Linear(2 * width, width, rngs=rngs)
        self.head = nnx.Linear(width, len(ALL_ACTIONS) + 1, kernel_init=nnx.initializers.zeros, rngs=rngs)

    def blank_memory(self) -> jax.Array:
        return jnp.zeros(self.width)

    def __call__(
        self, memory: jax.Array, context: Context, action: jax.Array, sentence: jax.Array
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Hears the last step, and returns the new memory, the logits of all 12 actions, and the value."""
        step = [jax.nn.one_hot(action, len(ALL_ACTIONS)), jax.nn.one_hot(sentence, SENTENCE_COUNT)]
        embedded = jax.nn.relu(self.embed(jnp.concatenate([*step, context_features(context), context.start / 8])))
        gates_in, candidate_in = jnp.split(self.from_input(embedded), [2 * self.width])
        gates_memory, candidate_memory = jnp.split(self.from_memory(memory), [2 * self.width])
        reset, keep = jnp.split(jax.nn.sigmoid(gates_in + gates_memory), 2)
        memory = keep * memory + (1 - keep) * jnp.tanh(candidate_in + reset * candidate_memory)
        output = self.head(jax.nn.relu(self.mix(jnp.concatenate([memory, embedded]))))
        return memory, output[:-1], output[-1]


def log_policy(logits: jax.Array, listed: jax.Array) -> jax.Array:
    """Returns the log-probability of each action, among those that the maze lists."""
    return jax.nn.log_softmax(jnp.where(listed, logits, _UNLISTED_LOGIT))
