"""Each benchmark: the jobs that it runs, and the figure that follows from them."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.completions import COMPLETIONS
from benchmarks.jobs import ROOT, Job, run_in_turns, run_job
from benchmarks.paired import MIN_PAIRS, THIS, compare_commits, speed_ups
from benchmarks.timing import Result
from maze_jax.config import load_config
from maze_jax.devices.cores import usable_cores

_MIX_A = {"spatial": "t4-spatial-a", "full_text": "t4-full-text-a", "byte": "t2-mix-a", "aux": "t3-aux-a"}
_GRID_WORLDS = ("jumanji_maze", "gymnax_four_rooms", "xland_minigrid")
# A guess at settings that learn quickly on a GPU, where they have not been tried.
_QUICK = {"batch_size": 256, "steps": 6000, "steps_per_call": 250, "optimizer.name": "muon"} | {
    "optimizer.learning_rate": 2e-3,
    "optimizer.schedule": "cosine",
    "optimizer.warmup_steps": 100,
}


@dataclasses.dataclass(frozen=True)
class Setting:
    reference: Path | None
    data: Path | None
    peer_python: str
    repeats: int
    precision: str = "float32"
    profile: Path | None = None
    against: Mapping[str, Path] = dataclasses.field(default_factory=dict)  # Other commits, in place of the peers.
    on_cpu: bool = False

    def our_job(self, name: str, variables: Mapping[str, str] | None = None, **arguments: Any) -> Job:
        return Job(f"ours.{name}", {"repeats": self.repeats, **arguments}, variables=variables or {})

    def peer_job(self, name: str, variables: Mapping[str, str] | None = None, **arguments: Any) -> Job:
        return Job(f"peers.{name}", {"repeats": self.repeats, **arguments}, self.peer_python, variables or {})

    def ours(self, name: str, **arguments: Any) -> Result:
        job = self.our_job(name, **arguments)
        roots = {THIS: ROOT, **self.against}
        results = run_in_turns([dataclasses.replace(job, root=root) for root in roots.values()])
        return compare_commits(dict(zip(roots, results, strict=True))) if self.against else results[0]

    def peer(self, name: str, **arguments: Any) -> Result:
        return {} if self.against else run_in_turns([self.peer_job(name, **arguments)])[0]

    def layouts(self) -> list[dict[str, str]]:
        """Returns the environment variables for one device and, on a CPU, those for a device for each core."""
        each_core = {"JAX_NUM_CPU_DEVICES": str(usable_cores()), "PJRT_NPROC": "1"}
        return [{}, each_core] if self.on_cpu else [{}]

    def paper_config(self, model: str, changes: Mapping[str, Any] | None = None) -> dict[str, Any]:
        overrides = {"precision": self.precision, "data.root": str(self.data or ""), **(changes or {})}
        return {"config": f"configs/paper.py:{_MIX_A[model]}", "overrides": overrides}


def _versus(unit: str, ours: Result, peers: dict[str, Result]) -> Result:
    """Compares us with the peers. There is a ratio only if every peer ran, on the same kind of device as we did."""
    fastest = max(peers, key=lambda name: peers[name].get("median", 0))
    fair = all("median" in peer and peer.get("backend") == ours.get("backend") for peer in peers.values())
    ratio = _ratio(ours, peers[fastest]) if fair else None
    return {"ratio": ratio, "unit": unit, "ours": ours, "peer": fastest, "peers": peers}


def _ratio(first: Result, second: Result) -> float | None:
    return first["median"] / second["median"] if "median" in first and "median" in second else None


def _against_reference(job: str, model: str, setting: Setting) -> Result:
    spec = setting.paper_config(model)
    trace = {"profile": str(setting.profile / f"{job}_{model}-{setting.precision}")} if setting.profile else {}
    ours = setting.ours(f"models:{job}", **spec, **trace)
    peer = {"unavailable": "name its checkout with --reference=DIR"}
    if setting.against:
        peer = {}
    elif setting.reference:
        theirs = _reference_settings(load_config(spec["config"], spec["overrides"]))
        peer = setting.peer(
            f"reference:{job}", checkout=str(setting.reference), settings=theirs, precision=setting.precision
        )
    return _versus("examples/s" if job == "train" else "records/s", ours, {"reference": peer})


def _reference_settings(config: Any) -> dict[str, Any]:
    model = config.model
    flags = {"batch-size": config.batch_size, "d-model": model.width, "n-layers": model.layers, "n-heads": model.heads}
    flags |= {"context-length": model.context_length, "dropout": model.dropout, "mlp-multiplier": model.mlp_factor}
    if model.name == "aux":
        flags |= {"aux-latents-per-token": model.latents_per_byte, "aux-target-weight": model.head_weight}
    if model.name == "spatial":
        flags |= {"pos-readout": config.readout, "visual-d-model": model.width, "temporal-history": model.history}
        flags |= {"canvas-height": model.canvas[0], "canvas-width": model.canvas[1]}
        flags |= {"visual-spatial-layers": model.spatial_layers, "visual-temporal-layers": model.temporal_layers}
    shards = {"train": config.data.train_shards, "valid": config.data.valid_shards}
    files = {split: [str(Path(config.data.root, shard)) for shard in names] for split, names in shards.items()}
    return {"model": model.name, "flags": flags, **files}


def _best_layout(setting: Setting, side: Callable[..., Result], job: str, **arguments: Any) -> Result:
    return _fastest([side(job, variables=layout, **arguments) for layout in setting.layouts()])


def _fastest(results: Sequence[Result]) -> Result:
    return max(results, key=lambda result: result.get("median", math.inf))  # A failure must show.


def _hidden_steps(setting: Setting) -> Result:
    ours = _best_layout(setting, setting.ours, "worlds:hidden_steps")
    peer = _best_layout(setting, setting.peer, "grid_worlds:xland_observed")
    return _versus("steps/s", ours, {"xland_minigrid": peer})


def _sokoban_steps(setting: Setting) -> Result:
    ours = _best_layout(setting, setting.ours, "worlds:sokoban_steps")
    peer = _best_layout(setting, setting.peer, "grid_worlds:jumanji_sokoban")
    return _versus("steps/s", ours, {"jumanji_sokoban": peer})


def _env_steps(setting: Setting) -> Result:
    ours = _best_layout(setting, setting.ours, "worlds:steps", auto_reset=False)
    peers = {name: _best_layout(setting, setting.peer, f"grid_worlds:{name}") for name in _GRID_WORLDS}
    return _versus("steps/s", ours, peers)


def _env_resets(setting: Setting) -> Result:
    """The two sides are close, so they take turns, and their ratio gets an interval."""
    if setting.against:
        return {"unit": "steps/s", "ours": _best_layout(setting, setting.ours, "worlds:steps", auto_reset=True)}
    layouts = setting.layouts()
    jobs = [setting.our_job("worlds:steps", layout, auto_reset=True) for layout in layouts]
    jobs += [setting.peer_job("grid_worlds:gymnax_four_rooms", layout, auto_reset=True) for layout in layouts]
    results = run_in_turns(jobs)
    ours = _fastest(results[: len(layouts)])
    peer = _fastest(results[len(layouts) :])
    compared = _versus("steps/s", ours, {"gymnax_four_rooms": peer})
    if compared["ratio"] and setting.repeats >= MIN_PAIRS:
        compared["speed_up"] = {"rate against gymnax": speed_ups(ours, peer)["rate"]}
    return compared


def _game_steps(setting: Setting) -> Result:
    return {"unit": "steps/s", "ours": _best_layout(setting, setting.ours, "worlds:game_steps")}


def _gymnasium(setting: Setting, *, renders: bool) -> Result:
    ours = setting.ours("adapters:steps", renders=renders)
    peer = setting.peer("minigrid:steps", renders=renders)
    return _versus("frames/s" if renders else "steps/s", ours, {"minigrid": peer})


def _dfs_mazes(setting: Setting) -> Result:
    return _versus(
        "mazes/s", setting.ours("worlds:solved_mazes"), {"maze-dataset": setting.peer("maze_dataset:solved_mazes")}
    )


def _sampling(prompts: int, setting: Setting) -> Result:
    work = {"prompts": prompts, "precision": setting.precision}
    ours = setting.ours("sampling:sample", **work)
    return _versus("completions/s", ours, {"transformers": setting.peer("transformers:sample", **work)})


def _batch_cost(setting: Setting) -> Result:
    """Compares the rate with that of the main job's step, and of the paper's quickest model."""

    def share(config: str) -> Result:
        step, draw = (setting.ours(f"models:{job}", config=config, overrides={}) for job in ("train", "draw"))
        return {"share": _ratio(step, draw), "step": step, "draw": draw}

    return {"main_job": share("configs/seq.py"), "byte": share("configs/seq.py:byte")}


def _scaling(setting: Setting) -> Result:
    def growth(job: str, *families: str) -> Result:
        small, large = (setting.ours(f"worlds:{job}", family=family) for family in families)
        return {"time_for_ten_times": _ratio(small, large), "small": small, "large": large}

    pairs = {
        "actions": ("8x8-rivers-100step", "8x8-rivers-1000step"),
        "cells": ("10x10-rivers-8step", "25x40-rivers-8step"),
    }
    return {f"{job}_by_{axis}": growth(job, *pair) for job in ("walks", "answers") for axis, pair in pairs.items()}


def _peak_share(setting: Setting) -> Result:
    peak = setting.ours("models:matmul", precision=setting.precision)

    def share(model: str) -> Result:
        result = setting.ours("models:train", **setting.paper_config(model, {"batch_size": 512}))
        if not _ratio(result, peak):
            return result
        matmul_devices = 1 if peak["backend"] == "cpu" else result["devices"]  # One CPU device has every core.
        return result | {"share": result["flops_per_second"] / peak["median"] / matmul_devices}

    return {"matmul": peak} | {model: share(model) for model in _MIX_A}


def _time_to_accuracy(setting: Setting) -> Result:
    return run_job("ours.models:learn", seconds=300, **setting.paper_config("spatial", _QUICK | {"precision": "auto"}))


def _command(name: str, setting: Setting) -> Result:
    return {"unit": "records/s", "ours": setting.ours(f"commands:{name}")}


Work = Callable[[Setting], Result]
BY_PRECISION: dict[str, Work] = {
    **{f"train_{model}": functools.partial(_against_reference, "train", model) for model in _MIX_A},
    **{f"score_{model}": functools.partial(_against_reference, "score", model) for model in ("byte", "spatial")},
    "sampling": functools.partial(_sampling, 8),
    "sampling_unshared": functools.partial(_sampling, COMPLETIONS),
    "matmul": lambda setting: {"unit": "FLOP/s", "ours": setting.ours("models:matmul", precision=setting.precision)},
    "peak_share": _peak_share,
}
WORKS: dict[str, Work] = BY_PRECISION | {
    "env_steps": _env_steps,
    "env_resets": _env_resets,
    "hidden_steps": _hidden_steps,
    "sokoban_steps": _sokoban_steps,
    "gymnasium_steps": functools.partial(_gymnasium, renders=False),
    "gymnasium_frames": functools.partial(_gymnasium, renders=True),
    "gymnasium_vector": lambda setting: {"unit": "steps/s", "ours": setting.ours("adapters:vector_steps")},
    "game_steps": _game_steps,
    "stage_mazes": lambda setting: {"unit": "mazes/s", "ours": setting.ours("worlds:stages")},
    "explorer_moves": lambda setting: {"unit": "moves/s", "ours": setting.ours("players:explorer_moves")},
    "dfs_mazes": _dfs_mazes,
    **{name: functools.partial(_command, name) for name in ("generate", "read", "check")},
    "batch_cost": _batch_cost,
    "scaling": _scaling,
    "start_up": lambda setting: {"unit": "s", "ours": setting.ours("waiting:start_up")},
    "main_job": lambda setting: {"unit": "s", "ours": setting.ours("waiting:main_job")},
    "time_to_accuracy": _time_to_accuracy,
}
NEED_AN_ACCELERATOR = ("peak_share", "time_to_accuracy")
