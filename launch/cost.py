"""Prints a world model's parameters, and the FLOPs of one example's gradient for each length group.

Usage: python launch/cost.py FILE[:preset]...
"""

import sys

from absl import flags

from maze_jax.config import load_config
from maze_jax.config.world import WorldConfig
from maze_jax.models.cost import count_parameters, match_parameters
from maze_jax.tasks.world import WorldTask


def describe(spec: str) -> str:
    config = match_parameters(load_config(spec))
    if not isinstance(config, WorldConfig):
        sys.exit(f"{spec} is not a world model")
    task = WorldTask(config)
    task.prepare()
    flops = ", ".join(f"{count:.3g}" for count in task.flops_by_group)
    return f"{spec}: {count_parameters(config):,} parameters, FLOPs {flops}"


if __name__ == "__main__":
    flags.FLAGS.mark_as_parsed()
    for argument in sys.argv[1:]:
        print(describe(argument))
