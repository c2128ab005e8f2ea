"""The network's calls in play. Hypotheses go through them in chunks, so that few shapes are compiled."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.agents.explorer.network import ANY_SENTENCE, ExplorerNetwork, Memory, Note, Prediction
from maze_jax.agents.hearing import Context
from maze_jax.aliases import Tree
from maze_jax.nn.spec import ModuleSpec, Parameters
from maze_jax.trees import join_rows, take

_SMALL_CHUNK = 16
_LARGE_CHUNK = 64


class CompiledNetwork:
    """A network with its weights, for a canvas of `side` by `side` cells. It takes and gives NumPy arrays."""

    def __init__(self, spec: ModuleSpec[ExplorerNetwork], parameters: Parameters, side: int) -> None:
        self.side = side
        self.channels = spec.bind(parameters).channels
        self._spec = spec
        self._parameters = jax.device_put(parameters)

    def write(self, notes: Note) -> tuple[np.ndarray, np.ndarray]:
        """Returns what `ExplorerNetwork.write` gives for each note."""
        call = functools.partial(_write, self._spec, self.side, self._parameters)
        return _in_chunks(call, notes, np.arange(len(notes.cell)))

    def log_joint(
        self, memory: Memory, cell_H: np.ndarray, rows: np.ndarray, context: Context, action: int, sentence: int
    ) -> np.ndarray:
        """Returns for some hypotheses the log-probability of hearing the sentence and ending in each cell."""
        call = functools.partial(_log_joint, self._spec, self._parameters, context, action, sentence)
        return _in_chunks(call, (memory, cell_H), rows)

    def sentences(
        self, memory: Memory, cell_H: np.ndarray, rows: np.ndarray, context: Context, actions_A: np.ndarray
    ) -> np.ndarray:
        """Returns for some hypotheses the probability of each sentence after each action, as [rows, A, sentences]."""
        call = functools.partial(_sentences, self._spec, self._parameters, context, actions_A)
        return _in_chunks(call, (memory, cell_H), rows)

    def table(self, memory: Memory, context: Context, actions_A: np.ndarray) -> Prediction:
        """Returns one hypothesis's prediction for every cell and action, on the device."""
        return _table(self._spec, self._parameters, memory, context, actions_A)


def _in_chunks(call: Callable[[Tree], Tree], arrays: Tree, rows: np.ndarray) -> Any:
    results = []
    done = 0
    while done < len(rows):
        size = _LARGE_CHUNK if len(rows) - done > _LARGE_CHUNK // 2 else _SMALL_CHUNK
        results.append(call(take(arrays, np.resize(rows[done : done + size], size))))
        done += size
    return join_rows(jax.device_get(results), len(rows))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _write(spec: ModuleSpec[ExplorerNetwork], side: int, parameters: Parameters, notes: Note) -> Tree:
    return spec.bind(parameters).write(notes, side)


@functools.partial(jax.jit, static_argnums=0)
def _log_joint(
    spec: ModuleSpec[ExplorerNetwork], parameters: Parameters, context: Context, action: int, sentence: int, rows: Tree
) -> jax.Array:
    network = spec.bind(parameters)

    def of_hypothesis(memory: Memory, cell: jax.Array) -> jax.Array:
        predicted = network.predict(memory, context, cell[None], jnp.full((1, 1), action), jnp.full((1, 1), sentence))
        return jax.nn.log_softmax(predicted.sentence[0, 0])[sentence] + jax.nn.log_softmax(predicted.next_cell[0, 0])

    return jax.vmap(of_hypothesis)(*rows)


@functools.partial(jax.jit, static_argnums=0)
def _sentences(
    spec: ModuleSpec[ExplorerNetwork], parameters: Parameters, context: Context, actions_A: jax.Array, rows: Tree
) -> jax.Array:
    network = spec.bind(parameters)

    def of_hypothesis(memory: Memory, cell: jax.Array) -> jax.Array:
        unheard = jnp.full((1, len(actions_A)), ANY_SENTENCE)
        return jax.nn.softmax(network.predict(memory, context, cell[None], actions_A[None], unheard).sentence[0])

    return jax.vmap(of_hypothesis)(*rows)


@functools.partial(jax.jit, static_argnums=0)
def _table(
    spec: ModuleSpec[ExplorerNetwork], parameters: Parameters, memory: Memory, context: Context, actions_A: jax.Array
) -> Prediction:
    cells_C = jnp.arange(len(memory.frame))
    actions_CA = jnp.broadcast_to(actions_A, (len(cells_C), len(actions_A)))
    return spec.bind(parameters).predict(memory, context, cells_C, actions_CA, jnp.full_like(actions_CA, ANY_SENTENCE))
