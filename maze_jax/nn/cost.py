"""The FLOPs of a traced program."""

import math

from jax.extend import core

from maze_jax.aliases import Tree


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
