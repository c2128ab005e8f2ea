"""The runs of a sweep, and the folder of a run. Nothing here starts JAX, so a mistake is refused at once."""

import contextlib
import dataclasses
import hashlib
import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from maze_jax.config.alphamaze import AlphaMazeConfig
from maze_jax.config.fields import defaults_of, flatten
from maze_jax.config.final_map import FinalMapConfig
from maze_jax.config.lm_memory import LmMemoryConfig
from maze_jax.config.loading import ConfigFile, Overrides, Spec, read_config
from maze_jax.config.players import SCORED_ON, PlayerConfig
from maze_jax.config.resuming import defining_keys
from maze_jax.config.schema import Config
from maze_jax.config.world import WorldConfig
from maze_jax.errors import InputError

_MAX_RUNS = 10_000
_LONGEST_LABEL = 100


class PlannedRun(NamedTuple):
    """One run of a sweep. Runs of one `contest` differ only in the seed and in the keys that are varied."""

    file: ConfigFile
    overrides: Overrides
    config: Config
    contest: tuple[str, int | None]


def plan_sweep(
    config: Spec,
    presets: Sequence[str] = (),
    seeds: Sequence[int] = (),
    sizes: Sequence[int] = (),
    over: Mapping[str, Sequence[object]] | None = None,
    overrides: Overrides | None = None,
) -> dict[str, PlannedRun]:
    """Returns each run under its folder's name. Seeds vary slowest, so that a sweep cut short is still balanced."""
    over = over or {}
    overrides = overrides or {}
    source = read_config(config)
    _check(source, {"presets": presets, "seeds": seeds, "sizes": sizes}, over, overrides)
    files = [source.with_preset(name.strip()) for name in presets] or [source]
    planned: dict[str, PlannedRun] = {}
    axes: list[Sequence[Any]] = [seeds or [None], sizes or [None], files, *over.values()]
    for seed, size, file, *values in itertools.product(*axes):
        varied = dict(zip(over, values, strict=True))
        changes = {**overrides, **varied}
        if seed is not None:
            changes["seed"] = seed
        if size is not None:
            changes["data.size"] = size
        run_config = file.load_any_version(changes)
        settings = dict(flatten(dataclasses.asdict(run_config)))
        if size is not None and (settings.get("data.train_files") or settings.get("data.root")):
            raise InputError("--sizes is for generated training sets, but this config trains on files")
        for key in over:
            if key not in settings:
                raise InputError(f"--over={key} would train the same run again: this model has no such key")

        label = "".join(f"-{key.rpartition('.')[2]}{settings[key]}" for key in over if key != "seed")
        if len(label) > _LONGEST_LABEL:
            label = f"-{_digest(label)}"
        name = re.sub(r"[^\w.-]", "_", run_config.name + label)
        if size is not None:
            name += f"-size{size}"
        name += f"-seed{run_config.seed}"
        run = planned.setdefault(name, PlannedRun(file, changes, run_config, (file.preset, size)))
        if run.config != run_config:
            raise InputError(f"two of the runs would have the folder {name}: give each preset its own config.name")
    if over.keys() - {"seed"}:
        _check_choice(planned.values())
    return planned


def _check_choice(planned: Iterable[PlannedRun]) -> None:
    """Refuses to choose among runs that are validated on different records, or on the file that the paper reports."""
    firsts: dict[tuple[str, int | None], dict[str, object]] = {}
    for run in planned:
        config = run.config
        records = _validation_records(config)
        first = firsts.setdefault(run.contest, records)
        differing = [key for key in first | records if first.get(key) != records.get(key)]
        if differing:
            cure = (
                "Give all runs the same ones, with --config.data.valid_files (and no holdout) or "
                "--config.data.eval_families (as in 3x4-rivers-8step), or run a sweep for each value"
            )
            if isinstance(config, PlayerConfig):
                cure = "Run a sweep for each value, and compare the runs on one --family with `play --split=valid`"
            raise InputError(
                "--over would choose between scores on different validation records, since they depend on "
                f"{' and '.join(differing)}. {cure}"
            )
        if isinstance(config, WorldConfig) and config.paper_run and "config.data.valid_shards" in records:
            raise InputError(
                "--over would choose on the validation file that the paper reports, and so inflate the figure that is "
                "set beside the paper's. Add --config.data.holdout"
            )


def _validation_records(config: Config) -> dict[str, object]:
    """Returns the settings that decide which records a run is validated on, under names for a message."""

    def settings(data: object, *keys: str) -> dict[str, object]:
        return {f"config.data.{key}": getattr(data, key) for key in keys}

    if isinstance(config, PlayerConfig):
        return settings(config.data, *SCORED_ON)
    task: dict[str, object] = {"config.task": config.task}
    if isinstance(config, FinalMapConfig):
        return task | settings(config.data, *config.data.validation_keys())
    if isinstance(config, AlphaMazeConfig):
        keys = ["valid_files"] if config.data.valid_files else ["family", "eval_size", "seed", "mazebench"]
        return task | settings(config.data, *keys)
    world = config.world() if isinstance(config, LmMemoryConfig) else config
    if not isinstance(world, WorldConfig):
        return task

    data = world.data
    if world.is_text:
        task |= settings(data, "depth")
    if data.valid_files:
        return task | settings(data, "valid_files")
    if data.holdout:
        return task | settings(data, "holdout", "train_files", "root", "train_shards")
    if data.root:
        return task | settings(data, "root", "valid_shards")
    return task | {"the families and horizons": world.sets("eval_families")} | settings(data, "eval_size", "seed")


def default_workdir(spec: Spec, overrides: Overrides) -> str:
    """Returns a run's folder. The same command finds it again, and a command with other settings gets its own."""
    file = read_config(spec)
    config = file.load(overrides)
    changed = _identity(config)
    with contextlib.suppress(InputError):  # The file may be valid only with its overrides.
        # If the overrides name another model, the defaults of its keys are no change.
        unchanged = defaults_of(config) | _identity(file.load())
        changed = {key: x for key, x in changed.items() if key not in unchanged or str(x) != str(unchanged[key])}
    if not changed:
        return f"runs/{config.name}"
    return f"runs/{config.name}-{_digest(repr(sorted(changed.items())))}"


def _check(
    file: ConfigFile, lists: Mapping[str, Sequence[object]], over: Mapping[str, Sequence[object]], overrides: Overrides
) -> None:
    if not isinstance(over, Mapping) or not isinstance(overrides, Mapping):
        raise InputError("over and overrides must map config keys to values")
    for name, values in {**lists, **over}.items():
        if isinstance(values, str) or not isinstance(values, Sequence) or (name in over and not values):
            raise InputError(f"{name} needs a list of values, not {values!r}")
    group = next((key for key in over if key in ("model.options", "memory.options")), None)
    if group:
        raise InputError(f"vary each option under its own key, as {group}.NAME")
    if lists["presets"] and file.preset:
        raise InputError("give the presets in --presets or in --config, not in both")
    for flag, key in (("seeds", "seed"), ("sizes", "data.size")):
        if lists[flag] and (key in overrides or key in over):
            raise InputError(f"give --{flag} or {'--over=' if key in over else '--config.'}{key}, not both")
    twice = next((key for key in over if key in overrides), None)
    if twice:
        raise InputError(f"give --over={twice} or --config.{twice}, not both")
    runs = math.prod(len(values) or 1 for values in (*lists.values(), *over.values()))
    if runs > _MAX_RUNS:
        raise InputError(f"the sweep has {runs:,} runs, above the limit of {_MAX_RUNS:,}")


def _identity(config: Config) -> dict[str, object]:
    """Returns the keys that name a run. One that only a user's model can convert is the same as text and as a value."""
    typed = defaults_of(config)
    keys = {key: x if key in typed else str(x) for key, x in defining_keys(config).items()}
    return keys | {"steps": config.steps}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
