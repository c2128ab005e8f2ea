"""GRPO's arithmetic. Shapes: B prompts, G completions of T tokens."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from maze_jax.config.alphamaze import GrpoSettings


class LogProbabilities(NamedTuple):
    """Of each token [B, G, T]: now and, where they are needed, when it was sampled and under the start."""

    own: jax.Array
    sampled: jax.Array | None = None
    reference: jax.Array | None = None


class GrpoLoss(NamedTuple):
    """`total` over `weight` is the loss. `kl_BG` is each completion's mean estimate; `clipped` counts tokens."""

    total: jax.Array
    weight: jax.Array
    kl_BG: jax.Array
    clipped: jax.Array


def advantages(rewards_BG: jax.Array, scale: str = "deviation") -> jax.Array:
    """`mean` divides by the mean size of the rewards, so that negative ones cannot cancel or flip the sign."""
    centred = rewards_BG - rewards_BG.mean(-1, keepdims=True)
    if scale == "none":
        return centred
    size = rewards_BG.std(-1, ddof=1) if scale == "deviation" else jnp.abs(rewards_BG).mean(-1)
    return centred / (size[..., None] + 1e-4)


def grpo_loss(
    logs: LogProbabilities, counted_BGT: jax.Array, rewards_BG: jax.Array, settings: GrpoSettings
) -> GrpoLoss:
    sampled = jax.lax.stop_gradient(logs.own) if logs.sampled is None else logs.sampled
    ratio = jnp.exp(jnp.where(counted_BGT, logs.own - sampled, 0))
    advantage = advantages(rewards_BG, settings.advantage_scale)[..., None]
    is_clipped = jnp.where(advantage > 0, ratio > 1 + settings.clip, ratio < 1 - settings.clip) & (advantage != 0)
    gain = advantage * jnp.where(is_clipped, 1 + jnp.sign(advantage) * settings.clip, ratio)
    gap = jnp.zeros_like(ratio) if logs.reference is None else jnp.where(counted_BGT, logs.reference - logs.own, 0)
    kl = jnp.expm1(gap) - gap
    losses, counted = settings.beta * kl - gain, counted_BGT
    if settings.average_over == "completions":
        losses, counted = losses.mean(-1, where=counted_BGT), jnp.ones(rewards_BG.shape, bool)
    return GrpoLoss(losses.sum(where=counted), counted.sum(), kl.mean(-1, where=counted_BGT), is_clipped.sum())
