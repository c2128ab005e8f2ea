"""Finished runs compared over seeds. An arm is the runs that differ in nothing but the seed."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from maze_jax.analysis.tables import Sheet, as_csv, share
from maze_jax.config.resuming import defining_keys
from maze_jax.errors import InputError
from maze_jax.scoring.intervals import student
from maze_jax.training.run_folder import RunFolder

_NOT_COMPARED = ("seed", "log_every", "data.root")
# Of the data's keys, these belong to a model or to its speed. Arms that differ only here have the same problem.
_MODEL_DATA_KEYS = ("data.length_groups", "data.reveal_map")


@dataclasses.dataclass
class Arm:
    name: str
    settings: dict[str, Any]
    runs: dict[int, RunFolder] = dataclasses.field(default_factory=dict)

    @property
    def split(self) -> str:
        """The paper's figures are on its validation files, which choose nothing in its presets."""
        return "validation" if self.settings.get("paper_run") else "test"

    @property
    def problem(self) -> list[Any]:
        keys = (key for key in self.settings if key.startswith("data.") and key not in _MODEL_DATA_KEYS)
        return [self.settings["task"], self.split, *(self.settings[key] for key in keys)]

    def accuracies(self) -> dict[int, float]:
        results: dict[int, Any] = {seed: folder.result() for seed, folder in sorted(self.runs.items())}
        return {seed: (x["test"] if self.split == "test" else x)["accuracy"] for seed, x in results.items()}


def find_arms(folders: Sequence[RunFolder]) -> list[Arm]:
    """An arm bears its config's name, with the settings that part it from others of that name."""
    arms: dict[str, Arm] = {}
    for folder in filter(RunFolder.result, folders):
        config, digest = folder.config(), folder.description().get("facts", {}).get("data_digest")
        settings = {key: value for key, value in defining_keys(config).items() if key not in _NOT_COMPARED}
        settings |= {"steps": config.steps, "data.digest": digest}
        arms.setdefault(repr(settings), Arm(config.name, settings)).runs.setdefault(config.seed, folder)

    def full_name(arm: Arm) -> str:
        namesakes = [other.settings for other in arms.values() if other.name == arm.name]
        keys = [key for key, value in arm.settings.items() if any(other.get(key) != value for other in namesakes)]
        return " ".join(
            [arm.name, *(f"{key}={arm.settings[key]}" for key in keys if key != "data.digest" or len(keys) == 1)]
        )

    return [dataclasses.replace(arm, name=full_name(arm)) for arm in arms.values()]


def compare(arms: Sequence[Arm], against: str | None = None) -> list[dict[str, Any]]:
    """Each arm is paired by seed with the first on the same problem or, with `against`, the first of that name."""
    candidates = [arm for arm in arms if against in (None, arm.name, arm.name.split(" ")[0])]
    if against and not candidates:
        raise InputError(
            f"--against: no finished run is named {against!r}; there are {', '.join(a.name for a in arms)}"
        )
    rows = []
    for arm in arms:
        own, result = arm.accuracies(), next(iter(arm.runs.values())).result() or {}
        baseline = next((other for other in candidates if other.problem == arm.problem), arm)
        theirs = {} if baseline is arm else baseline.accuracies()
        differences = np.array([own[seed] - theirs[seed] for seed in own if seed in theirs])
        low, high = student(differences) if len(differences) > 1 else (None, None)
        rows.append(
            {
                "name": arm.name,
                "split": arm.split,
                "seeds": len(own),
                "parameters": result["parameters"],
                "flops_per_example": result.get("flops_per_example"),
                "updates": result["steps"],
                "batch_size": arm.settings["batch_size"],
                "mean": float(np.mean(list(own.values()))),
                "deviation": float(np.std(list(own.values()), ddof=1)) if len(own) > 1 else None,
                "against": baseline.name if len(differences) else None,
                "pairs": len(differences),
                "difference": float(differences.mean()) if len(differences) else None,
                "difference_low": low,
                "difference_high": high,
            }
        )
    return rows


def comparison_sheet(rows: Sequence[dict[str, Any]]) -> Sheet:
    def cells(row: dict[str, Any]) -> list[str]:
        interval = [row["difference_low"], row["difference_high"]] if row["pairs"] > 1 else None
        return [
            row["name"] + " (validation)" * (row["split"] != "test"),
            f"{row['parameters']:,}",
            f"{row['flops_per_example'] / 1e6:,.1f}" if row["flops_per_example"] else "-",
            f"{row['updates']:,} x {row['batch_size']:,}",
            str(row["seeds"]),
            share(row["mean"]) + (f" ± {row['deviation']:.4f}" if row["seeds"] > 1 else ""),
            *([share(row["difference"], interval), row["against"]] if row["pairs"] else ["-", "-"]),
        ]

    header = ["Runs", "Parameters", "MFLOPs an example", "Updates x batch", "Seeds", "Accuracy (mean ± sd)"]
    return Sheet(
        "Test accuracy over seeds", [*header, "Paired difference (95 % interval)", "Against"], list(map(cells, rows))
    )


def comparison_csv(rows: Sequence[dict[str, Any]]) -> str:
    if not rows:
        raise InputError("--format=csv needs a finished run")
    return as_csv(list(rows[0]), [list(row.values()) for row in rows])
