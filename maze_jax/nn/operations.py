"""Operations whose gradients, as JAX and XLA would derive them, are slow."""

import math

import jax
import jax.numpy as jnp

from maze_jax import platforms

_LARGE = 128


def affine(x: jax.Array, kernel: jax.Array, bias: jax.Array) -> jax.Array:
    """`x @ kernel + bias`. Our own gradient is made for each example apart, which only a large product repays."""
    if platforms.choices().saves_launches:
        return _in_one_product(x, kernel, bias)
    if min(math.prod(x.shape[:-1]), *kernel.shape) >= _LARGE:
        return _affine_for_cpu(x, kernel, bias)
    return _affine(x, kernel, bias)


def _in_one_product(x: jax.Array, kernel: jax.Array, bias: jax.Array) -> jax.Array:
    """With the bias as a row of the kernel, its gradient needs no sum of its own. Tensor cores take rows in eights."""
    added = 8 - len(kernel) % 8
    ones = jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, added)], constant_values=1)
    return ones @ jnp.concatenate([kernel, jnp.pad(bias[None], ((0, added - 1), (0, 0)))])


def _affine(x: jax.Array, kernel: jax.Array, bias: jax.Array) -> jax.Array:
    return x @ kernel + bias


def _affine_gradients(kept: tuple[jax.Array, jax.Array], given: jax.Array) -> tuple[jax.Array, ...]:
    """XLA's quick kernel takes no transposed left operand, so the narrower one is transposed beforehand."""
    (x, kernel), apart = kept, jax.lax.optimization_barrier
    x_NI, given_NO = x.reshape(-1, x.shape[-1]), given.reshape(-1, given.shape[-1])
    widens = kernel.shape[0] <= kernel.shape[1]
    of_kernel = apart(x_NI.T) @ given_NO if widens else apart(apart(given_NO.T) @ x_NI).T
    of_bias = (jnp.ones((2, len(given_NO)), given.dtype) @ given_NO)[0]  # One row would become a slow sum.
    return given @ kernel.T, of_kernel, of_bias


_affine_for_cpu = jax.custom_vjp(_affine)
_affine_for_cpu.defvjp(lambda x, kernel, bias: (_affine(x, kernel, bias), (x, kernel)), _affine_gradients)


def _attention(
    queries_QE: jax.Array, keys_KE: jax.Array, values_KE: jax.Array, bias_KQ: jax.Array | None
) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    """The scores lie keys by queries: no product then transposes them, and their maximum runs over whole rows."""
    scores_KQ = keys_KE @ _transposed(queries_QE)
    if bias_KQ is not None:
        scores_KQ += bias_KQ
    weights_KQ = jnp.exp(scores_KQ - scores_KQ.max(-2, keepdims=True))
    with_ones = jnp.concatenate([values_KE, jnp.ones_like(values_KE[..., :1])], -1)  # They sum the weights.
    sums = _transposed_product(with_ones, weights_KQ)
    mixed_QE = sums[..., :-1] / sums[..., -1:]
    return mixed_QE, (queries_QE, keys_KE, values_KE, weights_KQ, sums[..., -1:], mixed_QE)


def _attention_gradients(kept: tuple[jax.Array, ...], given_QE: jax.Array) -> tuple[jax.Array | None, ...]:
    queries_QE, keys_KE, values_KE, weights_KQ, totals_Q1, mixed_QE = kept
    given_QE /= totals_Q1
    of_scores_KQ = weights_KQ * (values_KE @ _transposed(given_QE) - jnp.sum(given_QE * mixed_QE, -1)[..., None, :])
    return _transposed_product(keys_KE, of_scores_KQ), of_scores_KQ @ queries_QE, weights_KQ @ given_QE, None


def _transposed(x: jax.Array) -> jax.Array:
    return jax.lax.optimization_barrier(x.swapaxes(-1, -2))


def _transposed_product(narrow_KE: jax.Array, wide_KQ: jax.Array) -> jax.Array:
    """`wide.T @ narrow`."""
    return jax.lax.optimization_barrier(_transposed(narrow_KE) @ wide_KQ).swapaxes(-1, -2)


# Softmax attention, of scaled queries, keys, values and a constant bias.
attention_for_cpu = jax.custom_vjp(lambda *arrays: _attention(*arrays)[0])
attention_for_cpu.defvjp(_attention, _attention_gradients)


@jax.custom_jvp
def gelu(x: jax.Array) -> jax.Array:
    """The exact GELU. `jax.nn.gelu` goes through erfc, which is several times slower on a CPU."""
    return x * _normal_cdf(x)


def _normal_cdf(x: jax.Array) -> jax.Array:
    return 0.5 * (1 + jax.lax.erf(x * math.sqrt(0.5)))


# The backward pass then keeps one array as wide as the MLP, instead of three.
gelu.defjvps(lambda tangent, _, x: tangent * (_normal_cdf(x) + x * jnp.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)))
