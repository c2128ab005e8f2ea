"""Between an NNX module and a flat dictionary of its arrays, the form that is trained and stored."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Generic, TypeVar

import jax
import jax.numpy as jnp
from flax import nnx

from maze_jax import platforms
from maze_jax.aliases import Tree
from maze_jax.config.schema import Config

M = TypeVar("M", bound=nnx.Module)
Parameters = dict[str, jax.Array]
Shapes = Mapping[str, jax.ShapeDtypeStruct]


class ModuleSpec(Generic[M]):
    """A module's structure without its arrays. Making one computes nothing."""

    def __init__(self, build: Callable[[nnx.Rngs], M]) -> None:
        self._build = build
        parts: Tree = nnx.split(nnx.eval_shape(lambda: build(nnx.Rngs(0))), nnx.RngState, ...)
        self._graph, self._streams, self._state = parts
        self.shapes: dict[str, jax.ShapeDtypeStruct] = _flatten(self._state)

    def init(self, key: jax.Array) -> Parameters:
        return _flatten(nnx.state(self._build(nnx.Rngs(key)), nnx.Not(nnx.RngState)))

    def bind(self, parameters: Parameters | Shapes, key: jax.Array | None = None) -> M:
        """`key` seeds any `nnx.Rngs` that the module keeps. Without one, layers such as `nnx.Dropout` do nothing."""
        state = jax.tree.unflatten(jax.tree.structure(self._state), [parameters[name] for name in self.shapes])
        likes, structure = jax.tree.flatten(self._streams)
        streams = [_fresh(like, number, key) for number, like in enumerate(likes)]
        module = nnx.merge(self._graph, jax.tree.unflatten(structure, streams), state)
        if likes:
            module.set_attributes(deterministic=key is None, raise_if_not_found=False)
        return module


def _fresh(like: jax.ShapeDtypeStruct, number: int, key: jax.Array | None) -> jax.Array:
    """A stream's key, or its count."""
    if not jax.dtypes.issubdtype(like.dtype, jax.dtypes.prng_key):
        return jnp.zeros(like.shape, like.dtype)
    return jax.random.split(jax.random.fold_in(jax.random.key(0) if key is None else key, number), like.shape)


def _flatten(state: nnx.State) -> dict:
    return {
        jax.tree_util.keystr(path[:-1], simple=True, separator="."): array
        for path, array in jax.tree.leaves_with_path(state)
    }


def compute_dtype(config: Config) -> jnp.dtype:
    """Parameters are float32 everywhere; products are bfloat16 on an accelerator."""
    return jnp.dtype(platforms.choices().precision if config.precision == "auto" else config.precision)


@contextlib.contextmanager
def without_rounding(dtype: jnp.dtype) -> Iterator[None]:
    """For tracing a model. Left alone, a TPU rounds the factors of a float32 product to bfloat16, and a GPU to TF32."""
    is_rounded = dtype == jnp.float32 and not platforms.choices().repeats_exactly
    with jax.default_matmul_precision("highest") if is_rounded else contextlib.nullcontext():
        yield


@contextlib.contextmanager
def in_precision(config: Config) -> Iterator[None]:
    with without_rounding(compute_dtype(config)):
        yield


def count_values(arrays: Parameters | Shapes) -> int:
    return sum(array.size for array in arrays.values())
