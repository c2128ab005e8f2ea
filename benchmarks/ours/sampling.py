"""The sampler that GRPO and MazeBench use."""

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.completions import COMPLETIONS, NEW_TOKENS, PROMPT_TOKENS, SMOLLM2
from benchmarks.timing import Result, measure
from maze_jax.lm.decoder import Options
from maze_jax.lm.sampler import Sampler
from maze_jax.lm.weights import decoder_spec
from maze_jax.nn.spec import Parameters, without_rounding


def sample(prompts: int, precision: str, repeats: int) -> Result:
    """Measures completions a second, reading the prompts included."""
    plan = decoder_spec(SMOLLM2, Options(jnp.dtype(precision)))
    random = np.random.default_rng(0)
    weights = {
        name: jnp.asarray(0.02 * random.standard_normal(like.shape, np.float32), precision)
        for name, like in plan.shapes.items()
    }
    tokens = jnp.asarray(random.integers(SMOLLM2.vocabulary, size=(prompts, PROMPT_TOKENS)))
    sampler = Sampler(NEW_TOKENS, stops=(), temperature=1.0, samples=COMPLETIONS // prompts)

    @jax.jit
    @without_rounding(jnp.dtype(precision))
    def complete(weights: Parameters, tokens: jax.Array) -> jax.Array:
        model = plan.bind(weights)
        return sampler(model, model.prefill(tokens), jax.random.split(jax.random.key(0), prompts))

    return measure(lambda: int(np.sum(np.asarray(complete(weights, tokens))[..., -1] >= 0)), repeats)
