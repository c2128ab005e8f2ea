"""Batched sampling with a key/value cache, in one compiled loop. Shapes are those of decoder.py."""

import dataclasses

import jax
import jax.numpy as jnp

from maze_jax.lm.decoder import PAD_ID, Context, LanguageModel

_LARGE = 4096
_BLOCK = 256


@dataclasses.dataclass(frozen=True)
class Sampler:
    """Draws `samples` completions of each prompt, of at most `length` tokens. Temperature 0 is greedy."""

    length: int
    stops: tuple[int, ...]
    temperature: float = 0.0
    samples: int = 1

    def __call__(self, model: LanguageModel, context: Context, keys_B: jax.Array) -> jax.Array:
        """Returns tokens [B, G, T], each row padded after its stop token.

        A prompt's completions use its own key alone.
        """
        shape = len(keys_B), self.samples

        def next_token(carry: tuple) -> tuple:
            at, last_BG, done_BG, caches, tokens_BGT = carry
            states, caches = model.extend(context, last_BG[..., None], caches, at)
            chosen = self._choose(model.logits(states[:, :, 0]), jax.vmap(jax.random.fold_in, (0, None))(keys_B, at))
            tokens_BGT = tokens_BGT.at[..., at].set(jnp.where(done_BG, PAD_ID, chosen))
            return at + 1, chosen, done_BG | self.is_stop(chosen), caches, tokens_BGT

        start = (
            jnp.int32(0),
            jnp.broadcast_to(context.last_B[:, None], shape),
            jnp.zeros(shape, bool),
            model.empty_caches(*shape, self.length),
            jnp.full((*shape, self.length), PAD_ID),
        )
        return jax.lax.while_loop(lambda carry: (carry[0] < self.length) & ~carry[2].all(), next_token, start)[-1]

    def is_stop(self, tokens: jax.Array) -> jax.Array:
        return jnp.any(tokens[..., None] == jnp.array(self.stops, jnp.int32), -1)

    def _choose(self, logits_BGV: jax.Array, keys_B: jax.Array) -> jax.Array:
        if not self.temperature:
            return logits_BGV.argmax(-1)
        return jax.vmap(_draw)(keys_B, logits_BGV / self.temperature)


def _draw(key: jax.Array, logits_GV: jax.Array) -> jax.Array:
    """Samples tokens.

    From a large vocabulary it draws a block and then a token in it, which needs fewer random numbers.
    """
    if logits_GV.shape[1] <= _LARGE:
        return jax.random.categorical(key, logits_GV)
    padded = jnp.pad(logits_GV, ((0, 0), (0, -logits_GV.shape[1] % _BLOCK)), constant_values=-jnp.inf)
    blocks_GNK = padded.reshape(len(padded), -1, _BLOCK)
    block_key, token_key = jax.random.split(key)
    block_G = jax.random.categorical(block_key, jax.nn.logsumexp(blocks_GNK, -1))
    return block_G * _BLOCK + jax.random.categorical(token_key, blocks_GNK[jnp.arange(len(padded)), block_G])
