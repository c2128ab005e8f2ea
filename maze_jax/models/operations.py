"""Two operations whose gradients, as JAX and XLA would derive them, are slow on a CPU."""

import math

import jax
import jax.numpy as jnp

_LARGE = 128


def affine(x: jax.Array, kernel: jax.Array, bias: jax.Array) -> jax.Array:
    """`x @ kernel + bias`. Our own gradient is made for each example apart, which only a large product repays."""
    is_large = min(math.prod(x.shape[:-1]), *kernel.shape) >= _LARGE
    return (_affine_for_cpu if is_large and jax.default_backend() == "cpu" else _affine)(x, kernel, bias)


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


@jax.custom_jvp
def gelu(x: jax.Array) -> jax.Array:
    """The exact GELU. `jax.nn.gelu` goes through erfc, which is several times slower on a CPU."""
    return x * _normal_cdf(x)


def _normal_cdf(x: jax.Array) -> jax.Array:
    return 0.5 * (1 + jax.lax.erf(x * math.sqrt(0.5)))


# The backward pass then keeps one array as wide as the MLP, instead of three.
gelu.defjvps(lambda tangent, _, x: tangent * (_normal_cdf(x) + x * jnp.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)))
