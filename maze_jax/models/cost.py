"""What a world model costs in parameters and FLOPs, found by tracing it, and the width that meets a budget."""

import bisect
import dataclasses
import functools
import math
from typing import Any

from absl import logging
from jax.extend import core

from maze_jax.config.schema import Config
from maze_jax.config.world import WorldConfig
from maze_jax.errors import InputError
from maze_jax.models import model_class
from maze_jax.models.parameters import Blueprint

_WIDEST = 1 << 15
_CLOSE, _TOO_FAR = 1.1, 1.5  # Ratios to the budget.


def count_parameters(config: WorldConfig) -> int:
    blueprint = Blueprint(functools.partial(model_class(config.model.name), config))
    return sum(array.size for array in blueprint.shapes.values())


def match_parameters(config: Config) -> Config:
    """The config with the width that comes nearest to `model.match_params`, which a run then stores."""
    if not isinstance(config, WorldConfig) or not config.model.match_params:
        return config
    budget = config.model.match_params
    unit = 1 if config.readout == "pointer" else math.lcm(config.model.heads, *config.width_units().values())

    def with_width(width: int) -> WorldConfig:
        return dataclasses.replace(config, model=dataclasses.replace(config.model, width=width))

    count = functools.cache(lambda width: count_parameters(with_width(width)))
    widest = 8 * unit
    while count(widest) < budget and widest < _WIDEST:
        widest *= 4
    widths = range(unit, widest + 1, unit)
    above = bisect.bisect_left(widths, budget, key=count)
    width = min(widths[max(above - 1, 0) : above + 1], key=lambda width: abs(count(width) - budget))
    ratio = max(count(width) / budget, budget / max(count(width), 1))
    nearest = f"config.model.match_params is {budget:,}, and the nearest width, {width}, has {count(width):,}"
    if ratio > _TOO_FAR:
        raise InputError(f"{nearest}: change config.model.layers or config.model.heads too")
    if ratio > _CLOSE:
        logging.warning("%s.", nearest)
    return with_width(width)


def product_flops(jaxpr: core.Jaxpr) -> int:
    """Two for each multiply-add of a matrix product or a convolution. XLA's count takes a scan's body only once."""
    total = 0
    for equation in jaxpr.eqns:
        shapes: list[Any] = [variable.aval for variable in (*equation.invars, *equation.outvars)]
        if equation.primitive.name == "dot_general":
            (summed, _), _ = equation.params["dimension_numbers"]
            total += 2 * shapes[-1].size * math.prod(shapes[0].shape[axis] for axis in summed)
        elif equation.primitive.name == "conv_general_dilated":
            outputs = shapes[1].shape[equation.params["dimension_numbers"].rhs_spec[0]]
            total += 2 * shapes[-1].size * shapes[1].size // outputs
        total += sum(map(product_flops, core.jaxprs_in_params(equation.params))) * equation.params.get("length", 1)
    return total
