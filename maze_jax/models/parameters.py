"""Between an NNX module and a flat dictionary of its arrays, the form that is trained and stored."""

from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

import jax
from flax import nnx

M = TypeVar("M", bound=nnx.Module)
Parameters = dict[str, jax.Array]


class Blueprint(Generic[M]):
    """A module's structure without its arrays. Making one computes nothing."""

    def __init__(self, build: Callable[[nnx.Rngs], M]) -> None:
        self._build = build
        self._graph, self._state = nnx.split(nnx.eval_shape(lambda: build(nnx.Rngs(0))))
        self.shapes: dict[str, jax.ShapeDtypeStruct] = _flatten(self._state)

    def init(self, key: jax.Array) -> Parameters:
        return _flatten(nnx.state(self._build(nnx.Rngs(key))))

    def bind(self, parameters: Mapping[str, jax.Array]) -> M:
        arrays = [parameters[name] for name in self.shapes]
        return nnx.merge(self._graph, jax.tree.unflatten(jax.tree.structure(self._state), arrays))


def _flatten(state: nnx.State) -> dict:
    return {
        jax.tree_util.keystr(path[:-1], simple=True, separator="."): array
        for path, array in jax.tree.leaves_with_path(state)
    }
