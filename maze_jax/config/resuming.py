"""Which config keys make a run the run that it is."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from maze_jax.config.fields import flatten
from maze_jax.config.schema import Config

# These change how the work is spread, or how long it goes on, but not what a step computes.
_FREE_KEYS = ("name", "steps", "microbatches", "checkpoint_every", "steps_per_call", "data.device_megabytes")


def defining_keys(config: Config) -> dict[str, Any]:
    return {key: value for key, value in flatten(dataclasses.asdict(config)) if key not in _FREE_KEYS}


def keys_added_since(stored: Mapping[str, Any], wanted: Config) -> dict[str, Any]:
    """The keys that a stored config is too old to have, at their defaults. A preset may have come to set them."""
    known = dict(flatten(stored))
    return {key: value for key, value in flatten(dataclasses.asdict(type(wanted)())) if key not in known}


def differences(stored: Config, wanted: Config) -> list[str]:
    """In words, each key that keeps `wanted` from continuing a run of `stored`. It may have more steps."""
    before, after = defining_keys(stored), defining_keys(wanted)
    if wanted.steps < stored.steps:
        before["steps"], after["steps"] = stored.steps, wanted.steps
    return [
        f"config.{key} was {before.get(key)!r}, now {now!r}" for key, now in after.items() if before.get(key) != now
    ]
