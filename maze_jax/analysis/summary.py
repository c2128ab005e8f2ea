"""One run's scores in words."""

from typing import Any

from maze_jax.analysis.mazebench import describe_mazebench
from maze_jax.analysis.tables import printable, share, table
from maze_jax.config.schema import Config
from maze_jax.config.world import WorldConfig
from maze_jax.scoring.baselines import BASELINES

_FAILURES_SHOWN = 10
_GENERATED = ("stream", "generated")


def describe_training(result: dict[str, Any]) -> str:
    speed = f"{result['examples_per_second']:,.0f} examples a second on {result['devices']}"
    paragraphs = [
        f"Trained {result['parameters']:,} parameters for {result['steps']:,} steps, at {speed}.\n"
        f"Validation accuracy at step {result['selected_step']:,}: {share(result['accuracy'], result['interval'])}",
        "Test:\n" + describe_scores(result["test"]),
    ]
    if "note" in result:
        paragraphs.append(result["note"])
    return "\n\n".join([*paragraphs, f"Run folder: {printable(result['workdir'])}"])


def describe_scores(scores: dict[str, Any]) -> str:
    """A row for each file or family, beside the trivial predictors."""
    if "by_level" in scores:
        return describe_mazebench(scores)
    parts = scores["by_part"] | ({"all": scores} if len(scores["by_part"]) > 1 else {})
    is_trace = "trace_accuracy" in scores
    header = ["Traces", "Sentences right", "Whole traces right"] if is_trace else ["Records", "Accuracy"]
    header[1] += " (95 % interval)"
    rows = [
        [
            name,
            f"{part['records']:,}",
            _accuracy(part),
            *([share(part["trace_accuracy"], part["trace_interval"])] if is_trace else []),
            *(share(part["baselines"][baseline]) for baseline in BASELINES),
            f"{part['distinct_cells']:.1f}",
        ]
        for name, part in parts.items()
    ]
    return table(["Mazes", *header, *(_words(name).capitalize() for name in BASELINES), "Cells visited"], rows)


def describe_evaluation(scores: dict[str, Any]) -> str:
    """The scores with every breakdown."""
    if "by_level" in scores:
        return describe_mazebench(scores)
    is_trace = "trace_accuracy" in scores
    parts = {f"where {_words(name)} is wrong": part for name, part in scores["where_wrong"].items()}
    if len(scores["by_family"]) > 1 and list(scores["by_family"]) != list(scores["by_part"]):
        parts |= scores["by_family"]
    if len(scores["by_horizon"]) > 1:
        parts |= {f"{'step' if is_trace else 'horizon'} {at}": part for at, part in scores["by_horizon"].items()}
    parts |= {f"event: {_words(name)}": part for name, part in scores["by_event"].items()}
    parts |= {"any move tried before": scores["tried_before"]} if "tried_before" in scores else {}
    unit = "steps" if is_trace else "records"
    rows = [[name, f"{part[unit]:,}", _accuracy(part)] for name, part in parts.items()]
    breakdowns = table(["Subset", unit.capitalize(), "Accuracy (95 % interval)"], rows)
    return f"{describe_scores(scores)}\n\n{breakdowns}\n\nThe mazes have {scores['layouts']:,} distinct layouts."


def describe_suite(result: dict[str, Any]) -> str:
    rows, reasons = [], []
    for name, scores in result["sets"].items():
        if "cannot_take" in scores:
            rows.append([scores["group"], name, "cannot take it", ""])
            reasons.append(printable(f"{name}: {scores['cannot_take']}"))
        else:
            baselines = scores.get("baselines", {})
            best = max(scores.get("where_wrong", ()), key=baselines.__getitem__, default=None)
            trivial = f"{share(baselines[best])} ({_words(best)})" if best else "-"
            rows.append([scores["group"], name, _accuracy(scores), trivial])
    header = [f"Suite {result['suite_version']}", "Set", "Accuracy (95 % interval)", "Best trivial predictor"]
    return "\n\n".join(filter(None, [table(header, rows), "\n".join(reasons), result.get("note")]))


def describe_certificate(certificate: dict[str, Any]) -> str:
    text = (
        f"Certified for every walk: {share(certificate['certified'], certificate['interval'])} "
        f"of {certificate['mazes']:,} mazes. Wrong: {certificate['wrong_transitions']:,} "
        f"of {certificate['transitions']:,} transitions, {certificate['wrong_starts']:,} starts."
    )
    rows = [
        [
            failure["maze"],
            failure["action"],
            *(str(tuple(failure[key])) for key in ("cell", "truth", "prediction")),
        ]
        for failure in certificate["failures"][:_FAILURES_SHOWN]
    ]
    return text + ("\n" + table(["Maze", "Action", "From", "Truth", "Prediction"], rows) if rows else "")


def training_note(config: Config, trained_on: str | None) -> str | None:
    if not isinstance(config, WorldConfig):
        return None
    if config.paper_run and trained_on != "released":
        return "Trained and scored on generated sets, not on the released files: not a reproduction."
    files = [config.data.valid_files, config.data.test_files]
    return protocol_note(config, trained_on, on_files=any(files) if trained_on in _GENERATED else bool(files[1]))


def protocol_note(config: WorldConfig, trained_on: str | None, *, on_files: bool) -> str | None:
    """What a reader must know before trusting a score."""
    notes = []
    if trained_on in _GENERATED and on_files:
        notes.append(
            "This run trained on generated mazes. The released files are outside our split by layout, so a score "
            "on them is not a reproduction of the paper's, and training may have seen their layouts."
        )
    if trained_on not in _GENERATED and not on_files:
        notes.append("This run trained on files, which may hold layouts of the generated test split.")
    if config.data.context != "map" and config.data.reveal_map and config.model.name != "byte":
        notes.append(
            "The text has no map, but the frame is drawn from it (data.reveal_map): this is not a blind score."
        )
    return " ".join(notes) or None


def _accuracy(scores: dict[str, Any]) -> str:
    return share(scores["accuracy"], scores["interval"])


def _words(name: str) -> str:
    return name.replace("_", " ")
