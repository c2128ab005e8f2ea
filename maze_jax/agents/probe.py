"""The `CodeProbe` of a player's network."""

import dataclasses
from collections.abc import Callable

import jax
import numpy as np

from maze_jax.agents.hearing import Context
from maze_jax.aliases import Tree
from maze_jax.nn.spec import ModuleSpec
from maze_jax.runs.checkpoints import Arrays
from maze_jax.training.objective import Weights

_CONTEXT = {"size": [3, 4], "start": [1, 2], "counts": [1, 1, 2], "inventory": [1, 0, 0, -1, 2, -1]}


@dataclasses.dataclass
class NetworkProbe:
    """`run` calls each method of the network once, in a context."""

    name: str
    spec: ModuleSpec
    run: Callable[[Tree, Context], Tree]

    def inputs(self) -> Arrays:
        return {name: np.array(values, np.int32) for name, values in _CONTEXT.items()}

    def outputs(self, weights: Weights, inputs: Arrays) -> Arrays:
        call = jax.jit(lambda parameters, context: self.run(self.spec.bind(parameters), context))
        results = jax.device_get(call(weights.trainable, Context(**inputs)))
        return {str(number): array for number, array in enumerate(jax.tree.leaves(results))}
