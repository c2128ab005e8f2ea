"""From one frame to soft tokens. Shapes: C places of D channels, P tokens of a prompt, K soft tokens."""

import jax
import jax.numpy as jnp
from flax import nnx

from maze_jax.config.lm_memory import BridgedModelConfig
from maze_jax.text.map_text import MAX_SIDE


class _Reading(nnx.Module):
    """Attention to a source, then a gated MLP."""

    def __init__(self, keys: BridgedModelConfig, source_width: int, rngs: nnx.Rngs) -> None:
        width = keys.width
        self.norm = nnx.RMSNorm(width, rngs=rngs)
        self.mlp_norm = nnx.RMSNorm(width, rngs=rngs)
        self.attention = nnx.MultiHeadAttention(
            keys.heads, width, in_kv_features=source_width, decode=False, keep_rngs=False, rngs=rngs
        )
        self.up = nnx.Linear(width, 4 * width, rngs=rngs)
        self.down = nnx.Linear(2 * width, width, rngs=rngs)

    def __call__(self, x: jax.Array, keys: jax.Array, values: jax.Array, visible: jax.Array) -> jax.Array:
        x += self.attention(self.norm(x), keys, values, mask=visible[None, None])
        return x + self.down(nnx.glu(self.up(self.mlp_norm(x))))


class Bridge(nnx.Module):
    """Learned queries read the frame and then, if it has a `question_width`, the question."""

    def __init__(
        self, keys: BridgedModelConfig, frame_width: int, question_width: int, out_width: int, rngs: nnx.Rngs
    ) -> None:
        width = keys.width
        unit = nnx.initializers.normal(1.0)
        self.queries = nnx.Param(unit(rngs.params(), (keys.soft_tokens, width)))
        self.keys = nnx.Linear(frame_width, width, rngs=rngs)
        self.values = nnx.Linear(frame_width, width, rngs=rngs)
        # A memory without geometry has its places on the cell -1.
        self.rows = nnx.Embed(MAX_SIDE + 1, width, embedding_init=unit, rngs=rngs)
        self.columns = nnx.Embed(MAX_SIDE + 1, width, embedding_init=unit, rngs=rngs)
        self.of_frame = _Reading(keys, width, rngs)
        self.of_question = _Reading(keys, question_width, rngs) if question_width else None
        self.norm = nnx.RMSNorm(width, rngs=rngs)
        self.out = nnx.Linear(width, out_width, rngs=rngs)

    def read(self, frame_CD: jax.Array, cells_C2: jax.Array, on_board: jax.Array) -> jax.Array:
        """Returns what each query finds in the frame: [K, width]."""
        # Among its places, one that stands out in a single quiet channel, such as a belief, is then easy to find.
        keys = self.keys(jax.nn.standardize(frame_CD, 0, epsilon=1e-3, where=on_board[:, None]))
        values = self.values(jax.nn.standardize(frame_CD, epsilon=1e-3))
        rows, columns = jnp.minimum(cells_C2 + 1, MAX_SIDE).T
        values += self.rows(rows) + self.columns(columns)
        return self.of_frame(self.queries[...], keys, values, on_board)

    def ask(self, read: jax.Array, prompt_PQ: jax.Array, question_P: jax.Array) -> jax.Array:
        """Returns the queries after they have read the question too."""
        return self.of_question(read, prompt_PQ, prompt_PQ, question_P) if self.of_question else read

    def soft_tokens(self, asked: jax.Array) -> jax.Array:
        return self.out(self.norm(asked))
