"""The width at which a world model meets a budget of parameters."""

import bisect
import dataclasses
import functools
import math

from absl import logging

from maze_jax.config.world import WorldConfig
from maze_jax.errors import InputError
from maze_jax.models.loading import model_spec
from maze_jax.nn.spec import count_values

_WIDEST = 1 << 15
_CLOSE, _TOO_FAR = 1.1, 1.5  # Ratios to the budget.


def count_parameters(config: WorldConfig) -> int:
    return count_values(model_spec(config).shapes)


def match_parameters(config: WorldConfig) -> WorldConfig:
    """The config with the width that comes nearest to `model.match_params`, which a run then stores."""
    if not config.model.match_params:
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
