"""A network as training sees it: a flat dictionary of arrays, the module that they bind to, its precision and cost."""

import contextlib
import functools
import hashlib
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.extend import core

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
            module = build(_new_rngs(0))
            for attribute, value in _take_constants(module).items():
                self._constants[attribute] = jax.tree.map(_abstract, value)
            return module

        parts: Tree = nnx.split(nnx.eval_shape(without_constants), nnx.RngState, ...)
        self._graph, self._rng_state, self._state = parts
        self.shapes: dict[str, jax.ShapeDtypeStruct] = _flatten(self._state)

    def init(self, key: jax.Array) -> Parameters:
        """Returns new random parameters."""
        module = self._build(_new_rngs(key))
        _take_constants(module)
        return _flatten(nnx.state(module, nnx.Not(nnx.RngState)))

    def bind(self, parameters: Parameters | Shapes, key: jax.Array | None = None) -> M:
        """Returns the module with these parameters.

        `key` seeds any `nnx.Rngs` that the module keeps. Without a key, layers such as `nnx.Dropout` do nothing.
        """
        state = jax.tree.unflatten(jax.tree.structure(self._state), [parameters[name] for name in self.shapes])
        rng_shapes, rng_structure = jax.tree.flatten(self._rng_state)
        rng_leaves = [_new_rng_leaf(shape, index, key) for index, shape in enumerate(rng_shapes)]
        module = nnx.merge(self._graph, jax.tree.unflatten(rng_structure, rng_leaves), state)
        if rng_leaves:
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
        """Computes the constants. The key is fixed, so that a random one is the same whenever a run is opened."""

        def compute() -> list[jax.Array]:
            constants = _take_constants(self._build(_new_rngs(0)))
            return [leaf for leaf in jax.tree.leaves(list(constants.values())) if isinstance(leaf, jax.core.Tracer)]

        return jax.jit(compute)


class _DrawCount(nnx.RngCount):
    """Counts a stream's draws as Flax does, but is quicker to trace.

    At each draw Flax asks the traced count for its sharding, and JAX searches the whole trace to word the error. That
    takes time quadratic in the number of parameters, and was most of the time that building a large model took.
    """

    def __setitem__(self, index: object, value: jax.Array) -> None:
        if index is ...:
            self.set_value(value)
        else:
            super().__setitem__(index, value)


def _new_rngs(seed: int | jax.Array) -> nnx.Rngs:
    rngs = nnx.Rngs(seed)
    rngs.default.count = _DrawCount(rngs.default.count[...], tag="default")
    return rngs


def _take_constants(module: nnx.Module) -> dict[Attribute, Tree]:
    """Removes and returns the attributes that hold plain arrays, alone or in lists, tuples and dictionaries."""
    constants = {}
    for path, owner in list(nnx.iter_modules(module)):
        for name, value in sorted(vars(owner).items()):
            leaves = jax.tree.leaves(value, _is_flax_node)
            has_arrays = any(isinstance(leaf, jax.Array | np.ndarray) for leaf in leaves)
            if has_arrays and not any(map(_is_flax_node, leaves)):
                constants[path, name] = value
                setattr(owner, name, nnx.data(None))
    return constants


def _is_flax_node(value: object) -> bool:
    return isinstance(value, nnx.Pytree | nnx.Variable)


def _abstract(leaf: object) -> object:
    """Replaces a traced value, which must not outlive its trace, with its shape."""
    return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) if isinstance(leaf, jax.core.Tracer) else leaf


def _new_rng_leaf(shape: jax.ShapeDtypeStruct, index: int, key: jax.Array | None) -> jax.Array:
    """Returns one leaf of a random stream's state: a key derived from `key`, or a count of zero."""
    if not jax.dtypes.issubdtype(shape.dtype, jax.dtypes.prng_key):
        return jnp.zeros(shape.shape, shape.dtype)
    if key is None:
        key = jax.random.key(0)
    return jax.random.split(jax.random.fold_in(key, index), shape.shape)


def _flatten(state: nnx.State) -> dict:
    return {
        jax.tree_util.keystr(path[:-1], simple=True, separator="."): array
        for path, array in jax.tree.leaves_with_path(state)
    }


def compute_dtype(config: Config) -> jnp.dtype:
    """Returns the type of matrix products. Parameters are always float32."""
    return jnp.dtype(platforms.choices().precision if config.precision == "auto" else config.precision)


@contextlib.contextmanager
def without_rounding(dtype: jnp.dtype) -> Iterator[None]:
    """Keeps float32 products exact. By default a TPU rounds their factors to bfloat16, and a GPU to TF32."""
    is_rounded = dtype == jnp.float32 and not platforms.choices().repeats_exactly
    with jax.default_matmul_precision("highest") if is_rounded else contextlib.nullcontext():
        yield


@contextlib.contextmanager
def in_precision(config: Config) -> Iterator[None]:
    """Gives a model that is traced within it the precision that the config asks for."""
    with without_rounding(compute_dtype(config)):
        yield


def weights_digest(parameters: Parameters) -> str:
    digest = hashlib.sha256()
    for name in sorted(parameters):
        digest.update(name.encode() + jax.device_get(parameters[name]).tobytes())
    return digest.hexdigest()


def is_adapter(name: str) -> bool:
    """Returns whether a parameter is one of the two matrices of a LoRA adapter."""
    return name.endswith(("lora_a", "lora_b"))


def count_values(arrays: Parameters | Shapes) -> int:
    return sum(array.size for array in arrays.values())


def product_flops(jaxpr: core.Jaxpr) -> int:
    """Counts two FLOPs for each multiply-add of a matrix product or a convolution.

    XLA's own cost analysis would count the body of a scan only once.
    """
    total = 0
    for equation in jaxpr.eqns:
        shapes: list[Tree] = [variable.aval for variable in (*equation.invars, *equation.outvars)]
        if equation.primitive.name == "dot_general":
            (summed, _), _ = equation.params["dimension_numbers"]
            total += 2 * shapes[-1].size * math.prod(shapes[0].shape[axis] for axis in summed)
        elif equation.primitive.name == "conv_general_dilated":
            outputs = shapes[1].shape[equation.params["dimension_numbers"].rhs_spec[0]]
            total += 2 * shapes[-1].size * shapes[1].size // outputs
        inner = sum(map(product_flops, core.jaxprs_in_params(equation.params)))
        total += inner * equation.params.get("length", 1)  # Only a scan has a length.
    return total
