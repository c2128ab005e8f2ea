"""Prints a world model's parameters, and the FLOPs of one example's gradient for each length group.

Usage: python launch/cost.py FILE[:preset]...

The loss is traced, not run. XLA's own cost analysis would count the body of a scan only once.
"""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from absl import flags
from jax.extend import core

from maze_jax.config import load_config
from maze_jax.tasks import make_task
from maze_jax.training.task import Draw, Loss, Weights


def product_flops(jaxpr: core.Jaxpr) -> int:
    """Two for each multiply-add of a matrix product."""
    total = 0
    for equation in jaxpr.eqns:
        if equation.primitive.name == "dot_general":
            left: Any = equation.invars[0].aval
            result: Any = equation.outvars[0].aval
            (summed, _), _ = equation.params["dimension_numbers"]
            total += 2 * result.size * math.prod(left.shape[axis] for axis in summed)
        inner = sum(map(product_flops, core.jaxprs_in_params(equation.params)))
        total += inner * equation.params.get("length", 1)
    return total


def describe(spec: str) -> str:
    task, key = make_task(load_config(spec)), jax.random.key(0)
    task.prepare()
    weights = jax.eval_shape(task.init, key)
    fed = jax.tree.map(lambda column: column[0], task.feed(range(1), range(1), weights))
    draw = Draw(key, np.arange(1), key[None], fed, task.constants(), weights)
    batch = jax.eval_shape(task.draw, draw)
    losses = task.losses(jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), batch))[1]

    def objective(loss: Callable[..., Loss], weights: Weights, batch: Any) -> jax.Array:
        return loss(weights, batch, key[None]).total

    gradients = (jax.grad(functools.partial(objective, loss)) for loss in losses)
    flops = (product_flops(jax.make_jaxpr(gradient)(weights, batch).jaxpr) for gradient in gradients)
    parameters = sum(array.size for array in weights.trainable.values())
    return f"{spec}: {parameters:,} parameters, FLOPs {', '.join(f'{count:.3g}' for count in flops)}"


if __name__ == "__main__":
    flags.FLAGS.mark_as_parsed()
    for argument in sys.argv[1:]:
        print(describe(argument))
