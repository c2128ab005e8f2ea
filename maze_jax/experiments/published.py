"""Our runs beside the paper's figures."""

import functools
import runpy
from collections.abc import Sequence
from typing import NamedTuple

from maze_jax.aliases import Json
from maze_jax.config.loading import bundled_config, load_config
from maze_jax.config.resuming import defining_keys
from maze_jax.experiments.comparison import scores_on_test
from maze_jax.reporting.reports import Report
from maze_jax.reporting.tables import Table, share
from maze_jax.runs.checkpoints import Checkpoints
from maze_jax.runs.model_file import ModelFile, RunStore

# The package's own, since a downloaded folder may hold a `configs/` of other code.
_PRESETS = str(bundled_config("configs/paper.py"))
_LAPTOP = str(bundled_config("configs/laptop.py"))
_TITLES = {
    "1": "Table 1: byte Transformer, one step",
    "2": "Table 2: byte Transformer, sequences",
    "3": "Table 3: auxiliary memory (its byte column is Table 2's mixes)",
    "4": "Table 4: spatial memory, and our cellular model",
    "text": "Text traces: sentences, then whole traces",
}
# These leave a run a reproduction.
_FREE_KEYS = ("seed", "data.root", "log_every", "eval_every", "precision")
_HEADER = ("Run", "Seed", "Ours (95 % interval)", "Published", "Remarks")


class _Published(NamedTuple):
    spec: str
    table: str
    published: str


class Accuracy(Report, frozen=True):
    value: float
    interval: list[float] | None


class RunSummary(Report, frozen=True, kw_only=True):
    """One run's scores. `figures` are on validation, as the `published` ones are. `test` is as stored, or None."""

    workdir: str
    preset: str
    task: str
    model: str
    seed: int
    data: str | None
    figures: list[Accuracy]
    test: Json | None
    published: list[float]
    notes: list[str]


def describe_run(folder: RunStore) -> RunSummary:
    """Returns a run's validation figures: its result or, while it is unfinished, those of its saved weights."""
    config = folder.config()
    data = folder.provenance().get("data")
    result = folder.current_result()
    scores = result or {}
    notes: list[str] = []
    if isinstance(folder, ModelFile):
        stored = folder.contents.description
        notes = stored.card.lines() if stored.card else [f"exported at step {stored.step:,}"]
    elif data != "imported" and (not result or result["steps"] < config.steps):
        saved_scores, notes = _as_saved(folder)
        scores = result or saved_scores
    figures = [
        Accuracy(scores[name], scores.get(interval))
        for name, interval in (("accuracy", "interval"), ("trace_accuracy", "trace_interval"))
        if name in scores
    ]
    for split, scored in (("validation", scores), ("test", scores_on_test(folder) or {})):
        if scored.get("seen_records"):
            notes.append(f"trained on the layouts of {scored['seen_records']:,} {split} records")
    preset = getattr(config, "paper_run", "")
    if preset in _published():
        if data != "released":
            notes.append("generated sets, not the released files")
        if scores.get("precision") == "bfloat16":
            notes.append("bfloat16")
        published = load_config(_published()[preset].spec)
        theirs = defining_keys(published) | {"steps": published.steps}
        ours = defining_keys(config) | {"steps": config.steps}
        notes += [f"{key}={ours[key]}" for key in ours if ours[key] != theirs.get(key) and key not in _FREE_KEYS]
    return RunSummary(
        workdir=str(folder.path),
        preset=preset,
        task=config.task,
        model=config.model_name,
        seed=config.seed,
        data=data,
        figures=figures,
        test=scores_on_test(folder),
        published=_published_figures(preset),
        notes=notes,
    )


def run_tables(runs: Sequence[RunSummary]) -> list[Table]:
    sections = []
    presets = _published()
    others = [run for run in runs if run.preset not in presets]
    small = [run for name in presets for run in runs if run.preset == name and presets[name].table == "laptop"]
    if small:
        rows = [_row(run.preset, run) for run in small]
        sections.append(Table(_HEADER, rows, "Table 4 at a laptop's size"))
    if len(others) + len(small) < len(runs):  # Some run is of the paper's own size.
        for key, title in _TITLES.items():
            rows = []
            for name in (name for name, row in presets.items() if row.table == key):
                rows += [_row(name, run) for run in runs if run.preset == name] or [_row(name, None)]
            sections.append(Table(_HEADER, rows, title))
    if others:
        rows = [[run.workdir, run.task, run.model, _figures(run), _test(run), _remarks(run)] for run in others]
        sections.append(Table(["Run", "Task", "Model", "Validation", "Test", "Remarks"], rows, "Runs"))
    return sections


def _row(preset: str, run: RunSummary | None) -> list[str]:
    published = " / ".join(map(share, _published_figures(preset))) or "-"
    if run is None:
        return [preset, "", "not run", published, ""]
    return [preset, str(run.seed), _figures(run), published, _remarks(run)]


@functools.cache
def _published() -> dict[str, _Published]:
    """Returns the presets that have published figures, by their `paper_run`."""
    presets = {}
    for name, row in runpy.run_path(_PRESETS)["PRESETS"].items():
        presets[name] = _Published(f"{_PRESETS}:{name}", row.table, row.published)
    for name, row in runpy.run_path(_LAPTOP)["PRESETS"].items():
        presets[f"laptop-{name}"] = _Published(f"{_LAPTOP}:{name}", "laptop", row.published)
    return presets


def _published_figures(preset: str) -> list[float]:
    text = _published()[preset].published if preset in _published() else "-"
    return [] if text == "-" else [float(figure) for figure in text.split("/")]


def _as_saved(folder: RunStore) -> tuple[Json, list[str]]:
    """Returns the scores in an unfinished run's newest checkpoint, and remarks. The log may run ahead of that."""
    config = folder.config()
    store = Checkpoints(folder.path)
    saved = store.progress()
    if not saved and store.steps():
        return {}, ["unfinished: its checkpoints cannot be read"]
    step, progress = (saved.step, saved.progress) if saved else (0, {})
    notes = [f"unfinished: step {step:,} of {config.steps:,}"]
    if config.select == "last" and step % config.eval_every == 0:
        return progress.get("last_scores") or {}, notes
    scores = progress.get("best_scores") or {}
    if scores:
        notes.append(f"scored at step {progress['best_step']:,}")
    return scores, notes


def _figures(run: RunSummary) -> str:
    return " / ".join(share(figure.value, figure.interval) for figure in run.figures) or "-"


def _test(run: RunSummary) -> str:
    return share(run.test["accuracy"], run.test.get("interval")) if run.test else "-"


def _remarks(run: RunSummary) -> str:
    verdicts = []
    for figure, published in zip(run.figures, run.published, strict=False):
        if figure.interval:
            low, high = figure.interval
            if low > published:
                verdicts.append("above")
            elif high < published:
                verdicts.append("below")
            else:
                verdicts.append("agrees")
    if not verdicts:
        return "; ".join(run.notes)
    return "; ".join([" / ".join(verdicts), *run.notes])
