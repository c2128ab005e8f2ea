"""GRPO's arithmetic. Shapes: B prompts, G completions of T tokens."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp

from maze_jax.config.alphamaze import GrpoSettings


class PerTokenLogps(NamedTuple):
    """Log-probabilities [B, G, T]: now and, where they are needed, at sampling and under the reference model."""

    policy: jax.Array
    old: jax.Array | None = None
    reference: jax.Array | None = None


class GrpoLoss(NamedTuple):
    """`total` over `weight` is the loss. `kl_BG` is each completion's mean estimate, and `clipped` counts tokens."""

    total: jax.Array
    weight: jax.Array
    kl_BG: jax.Array
    clipped: jax.Array


def advantages(rewards_BG: jax.Array, scale: str = "deviation") -> jax.Array:
    """Centres and scales each group's rewards. `mean` divides by their mean size, so that no sign can flip."""
    centred = rewards_BG - rewards_BG.mean(-1, keepdims=True)
    if scale == "none":
        return centred
    size = rewards_BG.std(-1, ddof=1) if scale == "deviation" else jnp.abs(rewards_BG).mean(-1)
    return centred / (size[..., None] + 1e-4)


def grpo_loss(
    logps: PerTokenLogps, completion_mask: jax.Array, rewards_BG: jax.Array, settings: GrpoSettings
) -> GrpoLoss:
    """Returns the clipped policy-gradient loss, plus `beta` times the KL divergence from the reference model."""
    chex.assert_equal_shape([logps.policy, completion_mask])
    chex.assert_shape(rewards_BG, completion_mask.shape[:-1])

    # With one update on a batch, the ratio is 1 and only its gradient matters.
    old_logps = jax.lax.stop_gradient(logps.policy) if logps.old is None else logps.old
    ratio = jnp.exp(jnp.where(completion_mask, logps.policy - old_logps, 0))
    advantage = advantages(rewards_BG, settings.advantage_scale)[..., None]
    is_clipped = jnp.where(advantage > 0, ratio > 1 + settings.clip, ratio < 1 - settings.clip) & (advantage != 0)
    gain = advantage * jnp.where(is_clipped, 1 + jnp.sign(advantage) * settings.clip, ratio)

    # This estimate of the KL divergence is never negative.
    if logps.reference is None:
        log_ratio = jnp.zeros_like(ratio)
    else:
        log_ratio = jnp.where(completion_mask, logps.reference - logps.policy, 0)
    per_token_kl = jnp.expm1(log_ratio) - log_ratio

    losses = settings.beta * per_token_kl - gain
    mask = completion_mask
    if settings.average_over == "completions":
        losses = losses.mean(-1, where=completion_mask)
        mask = jnp.ones(rewards_BG.shape, bool)
    kl_BG = per_token_kl.mean(-1, where=completion_mask)
    return GrpoLoss(losses.sum(where=mask), mask.sum(), kl_BG, is_clipped.sum())
