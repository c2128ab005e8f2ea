"""Our runs beside the paper's figures."""

import functools
import runpy
from collections.abc import Sequence
from typing import Any

from maze_jax.analysis.tables import Sheet, share
from maze_jax.config.loading import find_config, load_config
from maze_jax.config.resuming import defining_keys
from maze_jax.scoring.intervals import wilson
from maze_jax.training.run_folder import RunFolder

_PRESETS = "configs/paper.py"
_TITLES = {
    "1": "Table 1: byte Transformer, one step",
    "2": "Table 2: byte Transformer, sequences",
    "3": "Table 3: auxiliary memory (its byte column is Table 2's mixes)",
    "4": "Table 4: spatial memory, and our cellular model",
    "text": "Text traces: sentences, then whole traces",
}
# These leave a run a reproduction.
_FREE_KEYS = ("seed", "data.root", "log_every", "eval_every", "precision")


def describe_run(folder: RunFolder) -> dict[str, Any]:
    """A run's validation figures: its result or, while it is unfinished, its latest evaluation."""
    config: Any = folder.config()
    data, result = folder.description().get("facts", {}).get("data"), folder.result()
    scores = result or _latest_evaluation(folder)
    figures = [
        {"value": scores[name], "interval": scores.get(interval)}
        for name, interval in (("accuracy", "interval"), ("trace_accuracy", "trace_interval"))
        if name in scores
    ]
    notes = [] if result or data == "imported" else [f"unfinished: step {scores.get('step', 0):,} of {config.steps:,}"]
    preset = getattr(config, "paper_run", "")
    if preset in _published():
        if data != "released":
            notes.append("generated sets, not the released files")
        elif not result and figures:
            figures[-1]["interval"] = wilson(figures[-1]["value"], config.data.eval_size)
        if scores.get("precision") == "bfloat16":
            notes.append("bfloat16")
        published = load_config(f"{_PRESETS}:{preset}")
        theirs, ours = (defining_keys(c) | {"steps": c.steps} for c in (published, config))
        notes += [f"{key}={ours[key]}" for key in ours if ours[key] != theirs[key] and key not in _FREE_KEYS]
    return {
        "workdir": str(folder.path),
        "preset": preset,
        "task": config.task,
        "model": config.model.name,
        "seed": config.seed,
        "data": data,
        "figures": figures,
        "test": result["test"] if result else None,
        "published": _published_figures(preset),
        "notes": notes,
    }


def run_sheets(runs: Sequence[dict[str, Any]]) -> list[Sheet]:
    sections, presets = [], _published()
    others = [run for run in runs if run["preset"] not in presets]
    for key, title in _TITLES.items() if len(others) < len(runs) else ():
        rows = []
        for name in (name for name, row in presets.items() if row.table == key):
            published = " / ".join(map(share, _published_figures(name))) or "-"
            own = [run for run in runs if run["preset"] == name]
            rows += [[name, str(run["seed"]), _figures(run), published, _remarks(run)] for run in own]
            rows += [] if own else [[name, "", "not run", published, ""]]
        sections.append(Sheet(title, ["Run", "Seed", "Ours (95 % interval)", "Published", "Remarks"], rows))
    if others:
        rows = [[run["workdir"], run["task"], run["model"], _figures(run), _test(run), _remarks(run)] for run in others]
        sections.append(Sheet("Runs", ["Run", "Task", "Model", "Validation", "Test", "Remarks"], rows))
    return sections


@functools.cache
def _published() -> dict[str, Any]:
    return runpy.run_path(str(find_config(_PRESETS)))["PRESETS"]


def _published_figures(preset: str) -> list[float]:
    text = _published()[preset].published if preset in _published() else "-"
    return [] if text == "-" else [float(figure) for figure in text.split("/")]


def _latest_evaluation(folder: RunFolder) -> dict[str, Any]:
    for row in reversed(folder.metrics()):
        if "valid/accuracy" in row:
            return {"step": row["step"]} | {
                k.removeprefix("valid/"): v for k, v in row.items() if k.startswith("valid/")
            }
    return {}


def _figures(run: dict[str, Any]) -> str:
    return " / ".join(share(figure["value"], figure["interval"]) for figure in run["figures"]) or "-"


def _test(run: dict[str, Any]) -> str:
    return share(run["test"]["accuracy"], run["test"]["interval"]) if run["test"] else "-"


def _remarks(run: dict[str, Any]) -> str:
    verdicts = []
    for figure, published in zip(run["figures"], run["published"], strict=False):
        if figure["interval"]:
            low, high = figure["interval"]
            verdicts.append("above" if low > published else "below" if high < published else "agrees")
    return "; ".join([" / ".join(verdicts)] * bool(verdicts) + run["notes"])
