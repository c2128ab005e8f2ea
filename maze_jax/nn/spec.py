"""Between an NNX module and a flat dictionary of its arrays, the form that is trained and stored."""

import contextlib
import functools
import hashlib
from collections.abc import Callable, Iterator, Mapping
from typing import Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from maze_jax import platforms
from maze_jax.aliases import Tree
from maze_jax.config.schema import Config

M = TypeVar("M", bound=nnx.Module)
Parameters = dict[str, jax.Array]
Shapes = Mapping[str, jax.ShapeDtypeStruct]
Attribute = tuple[tuple, str]  # The path to a module, and a name in it.


class ModuleSpec(Generic[M]):
    """A module's structure without its variables. Making one computes nothing.

    An array that is not in a variable is a constant: it is neither trained nor stored, but made again by `bind`.
    """

    def __init__(self, build: Callable[[nnx.Rngs], M]) -> None:
        self._build = build
        self._constants: dict[Attribute, Tree] = {}

        def without_constants() -> M:
            module = build(nnx.Rngs(0))
            for attribute, value in _take_constants(module).items():
                self._constants[attribute] = jax.tree.map(_abstract, value)
            return module

        parts: Tree = nnx.split(nnx.eval_shape(without_constants), nnx.RngState, ...)
        self._graph, self._streams, self._state = parts
        self.shapes: dict[str, jax.ShapeDtypeStruct] = _flatten(self._state)

    def init(self, key: jax.Array) -> Parameters:
        module = self._build(nnx.Rngs(key))
        _take_constants(module)
        return _flatten(nnx.state(module, nnx.Not(nnx.RngState)))

    def bind(self, parameters: Parameters | Shapes, key: jax.Array | None = None) -> M:
        """`key` seeds any `nnx.Rngs` that the module keeps. Without one, layers such as `nnx.Dropout` do nothing."""
        state = jax.tree.unflatten(jax.tree.structure(self._state), [parameters[name] for name in self.shapes])
        likes, structure = jax.tree.flatten(self._streams)
        streams = [_fresh(like, number, key) for number, like in enumerate(likes)]
        module = nnx.merge(self._graph, jax.tree.unflatten(structure, streams), state)
        if likes:
            module.set_attributes(deterministic=key is None, raise_if_not_found=False)
        if self._constants:
            self._put_constants(module)
        return module

    def _put_constants(self, module: M) -> None:
        leaves, structure = jax.tree.flatten(list(self._constants.values()))
        computed = iter(self._compute_constants())
        leaves = [next(computed) if isinstance(leaf, jax.ShapeDtypeStruct) else leaf for leaf in leaves]
        owners = dict(nnx.iter_modules(module))
        for (path, name), value in zip(self._constants, jax.tree.unflatten(structure, leaves), strict=True):
            setattr(owners[path], name, nnx.data(value))

    @functools.cached_property
    def _compute_constants(self) -> Callable[[], list[jax.Array]]:
        """The key is fixed, so that a random constant is the same whenever the run is opened."""

        def compute() -> list[jax.Array]:
            constants = _take_constants(self._build(nnx.Rngs(0)))
            return [leaf for leaf in jax.tree.leaves(list(constants.values())) if isinstance(leaf, jax.core.Tracer)]

        return jax.jit(compute)


def _take_constants(module: nnx.Module) -> dict[Attribute, Tree]:
    """Removes and returns the attributes that hold plain arrays, alone or in lists, tuples and dictionaries."""
    constants = {}
    for path, owner in list(nnx.iter_modules(module)):
        for name, value in sorted(vars(owner).items()):
            leaves = jax.tree.leaves(value, _is_flax_node)
            if any(isinstance(leaf, jax.Array | np.ndarray) for leaf in leaves) and not any(map(_is_flax_node, leaves)):
                constants[path, name] = value
                setattr(owner, name, nnx.data(None))
    return constants


def _is_flax_node(value: object) -> bool:
    return isinstance(value, nnx.Pytree | nnx.Variable)


def _abstract(leaf: object) -> object:
    """A traced value must not outlive its trace."""
    return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) if isinstance(leaf, jax.core.Tracer) else leaf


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


def weights_digest(parameters: Parameters) -> str:
    digest = hashlib.sha256()
    for name in sorted(parameters):
        digest.update(name.encode() + jax.device_get(parameters[name]).tobytes())
    return digest.hexdigest()


def count_values(arrays: Parameters | Shapes) -> int:
    return sum(array.size for array in arrays.values())
