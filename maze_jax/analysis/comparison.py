"""Finished runs compared over seeds. An arm is the runs that differ in nothing but the seed."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from absl import logging

from maze_jax.analysis.tables import Sheet, as_csv, share
from maze_jax.config.resuming import defining_keys
from maze_jax.errors import InputError
from maze_jax.scoring.baselines import BASELINES
from maze_jax.scoring.intervals import student
from maze_jax.training.run_folder import RunFolder

_NOT_COMPARED = ("seed", "log_every", "data.root")
# Of the data's keys, these belong to a model or to its speed. Arms that differ only here have the same problem.
_MODEL_DATA_KEYS = ("data.length_groups", "data.reveal_map")
_SCORE_HEADER = ("Seeds", "Accuracy (mean ± sd)", "Paired difference (95 % interval)", "Against")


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

    def scores(self, predictor: str | None = None) -> dict[int, Any]:
        """For each seed: on all records, or where a trivial predictor is wrong, if it ever is."""
        results: dict[int, Any] = {seed: folder.result() for seed, folder in sorted(self.runs.items())}
        scores = {seed: x["test"] if self.split == "test" else x for seed, x in results.items()}
        if predictor is None:
            return scores
        return {
            seed: x["where_wrong"][predictor] for seed, x in scores.items() if predictor in x.get("where_wrong", ())
        }


def find_arms(folders: Sequence[RunFolder]) -> list[Arm]:
    """An arm bears its config's name, with the settings that part it from others of that name."""
    arms: dict[str, Arm] = {}
    results = {folder: result for folder in folders if (result := folder.current_result())}
    for folder, result in results.items():
        config, digest = folder.config(), folder.facts().get("data_digest")
        if tests := result.get("test_digest"):
            # Older runs have no such digest, so it parts runs only where one set of files has had several.
            twins = (other for each, other in results.items() if _test_files(each) == _test_files(folder))
            digest = f"{digest}, {tests}" if any(x.get("test_digest", tests) != tests for x in twins) else digest
        settings = {key: value for key, value in defining_keys(config).items() if key not in _NOT_COMPARED}
        settings |= {"steps": min(config.steps, result["steps"]), "data.digest": digest}
        counted = arms.setdefault(repr(settings), Arm(config.name, settings)).runs.setdefault(config.seed, folder)
        if counted.path != folder.path:
            logging.warning(
                "%s repeats the run %s, seed and all, and is left out of the means.", folder.path, counted.path
            )

    def full_name(arm: Arm) -> str:
        namesakes = [other.settings for other in arms.values() if other.name == arm.name]
        keys = [key for key, value in arm.settings.items() if any(other.get(key) != value for other in namesakes)]
        return " ".join(
            [arm.name, *(f"{key}={arm.settings[key]}" for key in keys if key != "data.digest" or len(keys) == 1)]
        )

    return [dataclasses.replace(arm, name=full_name(arm)) for arm in arms.values()]


def _test_files(folder: RunFolder) -> Any:
    return folder.description()["config"].get("data", {}).get("test_files")


def compare(arms: Sequence[Arm], against: str | None = None) -> list[dict[str, Any]]:
    """Each arm is paired by seed with the first on the same problem or, with `against`, the first of that name."""
    rows = []
    for arm in arms:
        results = [folder.result() or {} for folder in arm.runs.values()]
        costs = {
            "parameters": results[0]["parameters"],
            "flops_per_example": results[0].get("flops_per_example"),
            "updates": results[0]["steps"],
            "batch_size": arm.settings["batch_size"],
        }
        scores = _paired(arm, _baseline(arm, arms, against), None)
        seconds = [result["training_seconds"] for result in results if "training_seconds" in result]
        minutes = {"training_minutes": float(np.mean(seconds)) / 60 if seconds else None}
        rows.append({"name": arm.name, "split": arm.split, "seeds": len(results)} | costs | scores | minutes)
    return rows


def compare_where_wrong(arms: Sequence[Arm], against: str | None = None) -> list[dict[str, Any]]:
    """The same, on the records that each trivial predictor gets wrong, for the arms that have a partner."""
    baselines = [_baseline(arm, arms, against) for arm in arms]
    paired = {id(each) for pair in zip(arms, baselines, strict=True) if pair[0] is not pair[1] for each in pair}
    return [
        {
            "name": arm.name,
            "predictor": predictor,
            "records": part.get("records", part.get("steps")),
            "seeds": len(arm.runs),
        }
        | _paired(arm, baseline, predictor)
        for predictor in BASELINES
        for arm, baseline in zip(arms, baselines, strict=True)
        if id(arm) in paired and (part := next(iter(arm.scores(predictor).values()), None))
    ]


def _baseline(arm: Arm, arms: Sequence[Arm], against: str | None) -> Arm:
    candidates = [other for other in arms if against in (None, other.name, other.name.split(" ")[0])]
    if against and not candidates:
        raise InputError(
            f"--against: no finished run is named {against!r}; there are {', '.join(a.name for a in arms)}"
        )
    return next((other for other in candidates if other.problem == arm.problem), arm)


def _paired(arm: Arm, baseline: Arm, predictor: str | None) -> dict[str, Any]:
    own, theirs = ({seed: x["accuracy"] for seed, x in each.scores(predictor).items()} for each in (arm, baseline))
    differences = np.array([own[seed] - theirs[seed] for seed in own if seed in theirs and baseline is not arm])
    low, high = student(differences) if len(differences) > 1 else (None, None)
    return {
        "mean": float(np.mean(list(own.values()))),
        "deviation": float(np.std(list(own.values()), ddof=1)) if len(own) > 1 else None,
        "against": baseline.name if len(differences) else None,
        "pairs": len(differences),
        "difference": float(differences.mean()) if len(differences) else None,
        "difference_low": low,
        "difference_high": high,
    }


def comparison_sheet(rows: Sequence[dict[str, Any]]) -> Sheet:
    def cells(row: dict[str, Any]) -> list[str]:
        return [
            row["name"] + " (validation)" * (row["split"] != "test"),
            f"{row['parameters']:,}",
            f"{row['flops_per_example'] / 1e6:,.1f}" if row["flops_per_example"] else "-",
            f"{row['updates']:,} x {row['batch_size']:,}",
            "-" if row["training_minutes"] is None else f"{row['training_minutes']:,.1f}",
            *_score_cells(row),
        ]

    header = ["Runs", "Parameters", "MFLOPs an example", "Updates x batch", "Training minutes", *_SCORE_HEADER]
    return Sheet("Test accuracy over seeds", header, list(map(cells, rows)))


def where_wrong_sheet(rows: Sequence[dict[str, Any]]) -> Sheet:
    cells = [
        [row["predictor"].replace("_", " "), f"{row['records']:,}", row["name"], *_score_cells(row)] for row in rows
    ]
    return Sheet("Where a trivial predictor is wrong", ["Predictor", "Answers", "Runs", *_SCORE_HEADER], cells)


def _score_cells(row: dict[str, Any]) -> list[str]:
    interval = [row["difference_low"], row["difference_high"]] if row["pairs"] > 1 else None
    return [
        str(row["seeds"]),
        share(row["mean"]) + (f" ± {row['deviation']:.4f}" if row["deviation"] is not None else ""),
        *([share(row["difference"], interval), row["against"]] if row["pairs"] else ["-", "-"]),
    ]


def comparison_csv(rows: Sequence[dict[str, Any]]) -> str:
    if not rows:
        raise InputError("--format=csv needs a finished run")
    return as_csv(list(rows[0]), [list(row.values()) for row in rows])
