"""Which config keys make a run the run that it is."""

import dataclasses
from collections.abc import Mapping

from maze_jax.aliases import Json
from maze_jax.config.fields import defaults_of, flatten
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
    """Returns the dotted keys, with their values, that decide what a step computes."""
    return {key: value for key, value in flatten(dataclasses.asdict(config)) if key not in _FREE_KEYS}


def keys_added_since(stored: Mapping[str, object], wanted: Config) -> dict[str, object]:
    """Returns the defaults of the keys that `wanted` changes and that a stored config is too old to have."""
    known = dict(flatten(stored))
    values = defining_keys(wanted)
    defaults = defaults_of(wanted)
    return {key: value for key, value in defaults.items() if key not in known and values.get(key, value) != value}


def without_newer_keys(values: Json, stored: Json) -> dict[str, object]:
    """Drops the keys that a stored config lacks, so that a resumed run still shows which keys it is older than."""
    kept = {}
    for key, value in values.items():
        if key in stored:
            kept[key] = without_newer_keys(value, stored[key]) if isinstance(value, dict) else value
    return kept


def differences(stored: Config, wanted: Config) -> list[str]:
    """Describes each key that keeps `wanted` from continuing a run of `stored`. It may have more steps."""
    after = defining_keys(wanted)
    # A stored config is read without a user's code, so it may lack defaults of that model, or hold keys of others.
    before = defaults_of(wanted) | defining_keys(stored)
    keys = [*after, *(key for key in before if key not in after and ".options." in key)]
    if wanted.steps < stored.steps:
        keys.append("steps")
        before["steps"] = stored.steps
        after["steps"] = wanted.steps
    pairs = ((key, before.get(key, "unset"), after.get(key, "unset")) for key in keys)
    return [f"config.{key} was {then!r}, now {now!r}" for key, then, now in pairs if then != now]


def without_newer_options(resolved: Config, given: Config, stored: Config) -> Config:
    """Drops the options that are only a default, and that the stored run is too old to have."""
    if not isinstance(resolved, WorldConfig | LmMemoryConfig):
        return resolved
    group = "model" if isinstance(resolved, WorldConfig) else "memory"
    model = getattr(resolved, group)
    known = getattr(given, group).options | getattr(stored, group).options
    options = {name: value for name, value in model.options.items() if name in known}
    return dataclasses.replace(resolved, **{group: dataclasses.replace(model, options=options)})
