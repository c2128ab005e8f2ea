"""Which config keys make a run the run that it is."""

import dataclasses
from collections.abc import Mapping

from maze_jax.aliases import Json
from maze_jax.config.fields import flatten
from maze_jax.config.lm_memory import LmMemoryConfig
from maze_jax.config.schema import Config
from maze_jax.config.world import WorldConfig

# These change how the work is spread, or how long it goes on, but not what a step computes.
_FREE_KEYS = (
    "name",
    "steps",
    "microbatches",
    "shard_weights",
    "checkpoint_every",
    "steps_per_call",
    "data.device_megabytes",
    "data.compile_each_bucket",
)


def defining_keys(config: Config) -> dict[str, object]:
    return {key: value for key, value in flatten(dataclasses.asdict(config)) if key not in _FREE_KEYS}


def keys_added_since(stored: Mapping[str, object], wanted: Config) -> dict[str, object]:
    """The keys that a stored config is too old to have and that `wanted` sets, at their defaults, if they matter."""
    known, values = dict(flatten(stored)), dict(flatten(dataclasses.asdict(wanted)))
    defaults = flatten(dataclasses.asdict(type(wanted)()))
    added = ((key, default) for key, default in defaults if key not in known and key not in _FREE_KEYS)
    return {key: default for key, default in added if values[key] != default}


def without_newer_keys(values: Json, stored: Json) -> dict[str, object]:
    """So that a run that is resumed still shows which keys it is older than."""
    kept = {key: value for key, value in values.items() if key in stored}
    return {
        key: without_newer_keys(value, stored[key]) if isinstance(value, dict) else value for key, value in kept.items()
    }


def differences(stored: Config, wanted: Config) -> list[str]:
    """In words, each key that keeps `wanted` from continuing a run of `stored`. It may have more steps."""
    before, after = defining_keys(stored), defining_keys(wanted)
    if wanted.steps < stored.steps:
        before["steps"], after["steps"] = stored.steps, wanted.steps
    pairs = ((key, before.get(key, "unset"), after.get(key, "unset")) for key in after | before)
    return [f"config.{key} was {then!r}, now {now!r}" for key, then, now in pairs if then != now]


def without_newer_options(resolved: Config, given: Config, stored: Config) -> Config:
    """Drops the options that are only a default, and that the stored run is too old to have."""
    if not isinstance(resolved, WorldConfig | LmMemoryConfig):
        return resolved
    group = "model" if isinstance(resolved, WorldConfig) else "memory"
    ours, theirs, kept = (getattr(config, group) for config in (resolved, given, stored))
    options = {name: value for name, value in ours.options.items() if name in theirs.options | kept.options}
    return dataclasses.replace(resolved, **{group: dataclasses.replace(ours, options=options)})
