"""The decoder. It reads a batch of prompts once, and then any number of continuations of each.

Shapes: B prompts of P tokens, padded on the left; G continuations of T tokens; S cached tokens of a continuation;
H key heads of width E; D width; V vocabulary. In attention, keys are [B, H, (G,) tokens, E], and a token's queries
for one key head are consecutive rows. Attributes are named as in `transformers`.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from flax import nnx

from maze_jax import platforms
from maze_jax.aliases import Tree
from maze_jax.devices import shards
from maze_jax.lm import quantization
from maze_jax.lm.architecture import Architecture
from maze_jax.nn.attention import LONG_SEQUENCE, MASKED_SCORE, KVCache, long_causal_attention

PAD_ID = -1
_LOGITS_AT_ONCE = 1 << 25
_VALUES_IN_CACHE = 300_000  # Tokens times the width, of prompts that a CPU reads at once.


@dataclasses.dataclass(frozen=True)
class Options:
    """How a decoder is held and computed. `lora_scale` is alpha over the rank."""

    dtype: jax.typing.DTypeLike = jnp.float32
    lora_rank: int = 0
    lora_scale: float = 1.0
    base_bits: int = 32
    remat: bool = False


class Context(NamedTuple):
    """Prompts as read: each layer's keys, which of them are not padding, and the last token."""

    keys: Sequence[KVCache]
    visible_BP: jax.Array
    last_B: jax.Array


class Projection(nnx.Module):
    """A linear layer whose kernel may be quantised, and which may have a LoRA adapter."""

    def __init__(self, inputs: int, outputs: int, bias: bool, options: Options, rngs: nnx.Rngs) -> None:
        self.options = options
        self.inputs = inputs
        self.has_bias = bias
        kernel = nnx.initializers.lecun_normal()(rngs.params(), (inputs, outputs))
        for name, array in quantization.pack(kernel, options.base_bits).items():
            setattr(self, name, nnx.Param(array))
        if bias:
            self.bias = nnx.Param(jnp.zeros(outputs))
        if options.lora_rank:
            self.lora_a = nnx.Param(jnp.zeros((inputs, options.lora_rank)))
            self.lora_b = nnx.Param(jnp.zeros((options.lora_rank, outputs)))

    def __call__(self, x: jax.Array) -> jax.Array:
        dtype = self.options.dtype
        bits = self.options.base_bits
        held = {name: getattr(self, name)[...] for name in quantization.names(bits)}
        rows = x.astype(dtype).reshape(-1, self.inputs)
        y = rows @ quantization.unpack(held, self.inputs).astype(dtype)
        if self.options.lora_rank:
            y += (rows @ self.lora_a[...].astype(dtype)) @ self.lora_b[...].astype(dtype) * self.options.lora_scale
        if self.has_bias:
            y += self.bias[...].astype(dtype)
        return y.reshape(*x.shape[:-1], -1)


class Norm(nnx.Module):
    """RMSNorm."""

    def __init__(self, architecture: Architecture, width: int = 0) -> None:
        self.epsilon = architecture.epsilon
        self.scale = nnx.Param(jnp.ones(width or architecture.width))

    def __call__(self, x: jax.Array) -> jax.Array:
        return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + self.epsilon) * self.scale[...]


class Layer(nnx.Module):
    """A pre-norm block: grouped-query attention with rotary positions, then a gated MLP."""

    def __init__(self, architecture: Architecture, options: Options, rngs: nnx.Rngs) -> None:
        self.architecture = architecture
        shape = architecture

        def projection(name: str, inputs: int, outputs: int) -> Projection:
            return Projection(inputs, outputs, shape.has_bias(name), options, rngs)

        self.input_layernorm = Norm(shape)
        self.post_attention_layernorm = Norm(shape)
        self.q_proj = projection("q_proj", shape.width, shape.heads * shape.head_width)
        self.k_proj = projection("k_proj", shape.width, shape.kv_heads * shape.head_width)
        self.v_proj = projection("v_proj", shape.width, shape.kv_heads * shape.head_width)
        self.o_proj = projection("o_proj", shape.heads * shape.head_width, shape.width)
        self.gate_proj = projection("gate_proj", shape.width, shape.mlp_width)
        self.up_proj = projection("up_proj", shape.width, shape.mlp_width)
        self.down_proj = projection("down_proj", shape.mlp_width, shape.width)
        if shape.kind == "qwen3":
            self.q_norm = Norm(shape, shape.head_width)
            self.k_norm = Norm(shape, shape.head_width)

    def __call__(self, x: jax.Array, angles: jax.Array, attend: Callable) -> tuple[jax.Array, KVCache]:
        """Returns the next states, and the keys to keep. `attend(queries, new keys)` gives both for the attention."""
        shape = self.architecture
        tokens = x.shape[:-1]
        normed = self.input_layernorm(x)
        queries = self.q_proj(normed).reshape(*tokens, -1, shape.head_width)
        keys = self.k_proj(normed).reshape(*tokens, -1, shape.head_width)
        values = self.v_proj(normed).reshape(*tokens, -1, shape.head_width)
        if shape.kind == "qwen3":
            queries = self.q_norm(queries.astype(jnp.float32)).astype(queries.dtype)
            keys = self.k_norm(keys.astype(jnp.float32)).astype(keys.dtype)
        queries = _rotate(queries, angles).reshape(*tokens, shape.kv_heads, -1) * shape.head_width**-0.5
        keys = _rotate(keys, angles)

        # The queries that share a key head become consecutive rows, so that the keys need not be repeated.
        queries, keys, values = (jnp.moveaxis(y, -2, 1) for y in (queries, keys, values))
        mixed, kept = attend(queries.reshape(*queries.shape[:-2], -1, shape.head_width), KVCache(keys, values))
        x += self.o_proj(jnp.moveaxis(mixed.reshape(queries.shape), 1, -2).reshape(*tokens, -1))

        normed = self.post_attention_layernorm(x)
        x += self.down_proj(jax.nn.silu(self.gate_proj(normed)) * self.up_proj(normed))
        return x, kept


class LanguageModel(nnx.Module):
    def __init__(self, architecture: Architecture, options: Options, rngs: nnx.Rngs) -> None:
        self.architecture = architecture
        self.options = options
        rows = architecture.vocabulary, architecture.width
        self.embed_tokens = nnx.Param(jax.random.normal(rngs.params(), rows))
        self.layers = nnx.List([Layer(architecture, options, rngs) for _ in range(architecture.layers)])
        self.norm = Norm(architecture)
        if not architecture.tied:
            self.lm_head = nnx.Param(0.02 * jax.random.normal(rngs.params(), rows))

    def prefill(self, prompts_BP: jax.Array) -> Context:
        """Reads all but the last token, which opens each continuation. Negative tokens are padding."""
        chex.assert_rank(prompts_BP, 2)
        count, length = prompts_BP.shape
        if not platforms.choices().fits_cache or prompts_BP.size * self.architecture.width <= 2 * _VALUES_IN_CACHE:
            return self._prefill(prompts_BP)
        # A CPU is faster on parts of the batch that fit its cache.
        max_rows = max(1, _VALUES_IN_CACHE // (length * self.architecture.width))
        rows = max(rows for rows in range(1, max_rows + 1) if count % rows == 0)
        parts = jax.lax.map(self._prefill, jnp.reshape(prompts_BP, (-1, rows, length)))
        return jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), parts)

    def _prefill(self, prompts_BP: jax.Array) -> Context:
        tokens = prompts_BP[:, :-1]
        visible = tokens >= 0
        mask = visible[:, None, None] & self._causal(jnp.arange(tokens.shape[1]), tokens.shape[1])

        def attend(_: None, queries: jax.Array, new: KVCache) -> tuple[jax.Array, KVCache]:
            if tokens.shape[1] >= LONG_SEQUENCE:
                return _attend_to_long(queries, new, visible), new
            weights = jax.nn.softmax(_scores(queries, new.keys, mask)).astype(queries.dtype)
            return weights @ new.values, new

        # Nothing uses the last layer's output here, so XLA computes only its keys.
        _, keys = self._stack(self._embed(tokens), jnp.cumsum(visible, 1) - 1, attend, [None] * len(self.layers))
        return Context(keys, visible, prompts_BP[:, -1])

    def extend(
        self, context: Context, tokens_BGT: jax.Array, caches: Sequence[KVCache] | None = None, at: jax.Array | int = 0
    ) -> tuple[jax.Array, list[KVCache]]:
        """Returns the states [B, G, T, D] of tokens that continue the prompts, `at` tokens into any `caches`."""
        return self._extend(context, self._embed(tokens_BGT), caches, at)

    def with_soft_tokens(self, context: Context, soft_BKD: jax.Array) -> Context:
        """Returns the context as if each prompt had these vectors, in place of embeddings, before its last token."""
        _, added = self._extend(context, soft_BKD[:, None], None, 0)
        keys = [
            prompt.then(KVCache(*(x[:, :, 0] for x in soft))) for prompt, soft in zip(context.keys, added, strict=True)
        ]
        visible_BP = jnp.pad(context.visible_BP, ((0, 0), (0, soft_BKD.shape[1])), constant_values=True)
        return Context(keys, visible_BP, context.last_B)

    def _extend(
        self, context: Context, x_BGTD: jax.Array, caches: Sequence[KVCache] | None, at: jax.Array | int
    ) -> tuple[jax.Array, list[KVCache]]:
        offsets = at + jnp.arange(x_BGTD.shape[-2])

        def attend(past: tuple[KVCache, KVCache | None], queries: jax.Array, new: KVCache) -> tuple[jax.Array, KVCache]:
            prompt, cache = past
            if cache is None and len(offsets) >= LONG_SEQUENCE:
                return _continue_long(queries, prompt, context.visible_BP, new), new
            reply = new if cache is None else cache.written(new, at)
            mask = self._causal(offsets, reply.keys.shape[-2])
            return _attend_to_both(queries, prompt, context.visible_BP, reply, mask), reply

        pasts = [(keys, caches[layer] if caches else None) for layer, keys in enumerate(context.keys)]
        x, caches = self._stack(x_BGTD, context.visible_BP.sum(1)[:, None, None] + offsets, attend, pasts)
        return self.norm(x), caches

    def empty_caches(self, prompts: int, continuations: int, tokens: int) -> list[KVCache]:
        shape = prompts, self.architecture.kv_heads, continuations, tokens, self.architecture.head_width
        return [KVCache(*jnp.zeros((2, *shape), self.options.dtype))] * len(self.layers)

    def logits(self, states: jax.Array) -> jax.Array:
        head_VD = (self.embed_tokens if self.architecture.tied else self.lm_head)[...]
        dtype = self.options.dtype
        return jnp.matmul(states.astype(dtype), head_VD.astype(dtype).T, preferred_element_type=jnp.float32)

    def log_probabilities(
        self, context: Context, replies_BGT: jax.Array, soft_BKD: jax.Array | None = None
    ) -> tuple[jax.Array, jax.Array]:
        """Returns the log-probability of each token of the replies, and whether it is the likeliest.

        With `soft_BKD` it is as after `with_soft_tokens`, in one pass over the weights instead of two.
        """
        chex.assert_shape(replies_BGT, (len(context.last_B), None, None))
        first = jnp.broadcast_to(context.last_B[:, None, None], (*replies_BGT.shape[:2], 1))
        x = self._embed(jnp.concatenate([first, replies_BGT[..., :-1]], -1))
        if soft_BKD is not None:
            x = jnp.concatenate([jnp.repeat(soft_BKD[:, None], x.shape[1], 1), x], -2)
        states, _ = self._extend(context, x, None, 0)
        states = states[..., -replies_BGT.shape[-1] :, :]

        def of_token(pair: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            state_D, token = pair
            logits_V = self.logits(state_D)
            chosen = jnp.sum(jnp.where(jnp.arange(len(logits_V)) == token, logits_V, 0))
            return chosen - jax.nn.logsumexp(logits_V), chosen == logits_V.max()

        pairs = states.reshape(replies_BGT.size, -1), replies_BGT.ravel()
        rows = max(1, _LOGITS_AT_ONCE // self.architecture.vocabulary)
        if rows < replies_BGT.size:  # All logits of a long reply would outweigh the model.
            results = jax.lax.map(jax.checkpoint(of_token), pairs, batch_size=rows)
        else:
            results = jax.vmap(of_token)(pairs)
        return jax.tree.map(lambda x: x.reshape(replies_BGT.shape), results)

    def _causal(self, at_T: jax.Array, keys: int) -> jax.Array:
        return jnp.arange(keys) <= jnp.repeat(at_T, self.architecture.heads // self.architecture.kv_heads)[:, None]

    def _embed(self, tokens: jax.Array) -> jax.Array:
        return self.embed_tokens[...][jnp.maximum(tokens, 0)].astype(jnp.float32)

    def _stack(
        self, x: jax.Array, positions: jax.Array, attend: Callable, pasts: Sequence[Tree]
    ) -> tuple[jax.Array, list]:
        """Applies the layers in turn. Each attends by `attend(its past, queries, new keys)`."""
        angles = positions[..., None, None] * self.architecture.frequencies()
        graph = nnx.graphdef(self.layers[0])
        steps = list(zip(map(nnx.state, self.layers), pasts, strict=True))

        def apply(x: jax.Array, step: tuple[nnx.State, Tree]) -> tuple[jax.Array, KVCache]:
            state, past = step
            layer = nnx.merge(graph, shards.whole(state))
            return layer(x, angles, functools.partial(attend, past))

        if shards.any_in(steps):  # One layer at a time is whole, and the backward pass gathers it again.
            stacked = jax.tree.map(lambda *arrays: jnp.stack(arrays), *steps)
            x, keys = jax.lax.scan(jax.checkpoint(apply, prevent_cse=False), x, stacked)
            return x, list(map(KVCache, *map(jnp.unstack, keys)))
        kept = []
        for step in steps:
            x, keys = (jax.checkpoint(apply) if self.options.remat else apply)(x, step)
            kept.append(keys)
        return x, kept


def _scores(queries: jax.Array, keys: jax.Array, mask: jax.Array) -> jax.Array:
    """Returns attention scores in float32: Qwen2's run into the thousands, where bfloat16 has steps of 8."""
    return jnp.where(mask, jnp.matmul(queries, keys.swapaxes(-1, -2), preferred_element_type=jnp.float32), MASKED_SCORE)


def _attend_to_both(
    queries: jax.Array, prompt: KVCache, visible_BP: jax.Array, reply: KVCache, mask: jax.Array
) -> jax.Array:
    """Takes one softmax over the prompt, whose keys all continuations share, and over each one's earlier tokens."""
    batch, heads, groups, count, width = queries.shape
    length = visible_BP.shape[1]
    to_prompt = _scores(queries.reshape(batch, heads, -1, width), prompt.keys, visible_BP[:, None, None])
    scores = [to_prompt.reshape(batch, heads, groups, count, length), _scores(queries, reply.keys, mask)]
    on_prompt, on_reply = jnp.split(jax.nn.softmax(jnp.concatenate(scores, -1)).astype(queries.dtype), [length], -1)
    return (on_prompt.reshape(to_prompt.shape) @ prompt.values).reshape(queries.shape) + on_reply @ reply.values


def _continue_long(queries: jax.Array, prompt: KVCache, visible_BP: jax.Array, reply: KVCache) -> jax.Array:
    """Does what `_attend_to_both` does, with a copy of its prompt for each continuation."""
    batch, _, groups, count, _ = reply.keys.shape

    def as_rows(x: jax.Array) -> jax.Array:
        return x.swapaxes(1, 2).reshape(batch * groups, -1, *x.shape[3:])

    keys = KVCache(*(x.repeat(groups, 0) for x in prompt)).then(KVCache(*map(as_rows, reply)))
    visible = jnp.pad(visible_BP.repeat(groups, 0), ((0, 0), (0, count)), constant_values=True)
    mixed = _attend_to_long(as_rows(queries), keys, visible, visible_BP.shape[1])
    return mixed.reshape(batch, groups, *mixed.shape[1:]).swapaxes(1, 2)


def _attend_to_long(queries: jax.Array, keys: KVCache, visible_BK: jax.Array, earlier: int = 0) -> jax.Array:
    """Returns the causal attention of the tokens that follow the `earlier` ones."""
    batch, heads, length, width = keys.keys.shape
    by_token = queries.reshape(batch, heads, length - earlier, -1, width).swapaxes(1, 2)
    mixed = long_causal_attention(
        jax.lax.collapse(by_token, 2, 4), keys.keys.swapaxes(1, 2), keys.values.swapaxes(1, 2), visible_BK
    )
    return mixed.reshape(by_token.shape).swapaxes(1, 2).reshape(queries.shape)


def _rotate(x: jax.Array, angles: jax.Array) -> jax.Array:
    """Applies rotary positions, which pair each channel with the one half a head on."""
    low, high = jnp.split(x, 2, -1)
    cos = jnp.cos(angles)
    sin = jnp.sin(angles)
    return jnp.concatenate([low * cos - high * sin, high * cos + low * sin], -1).astype(x.dtype)
