"""One run's scores in words."""

from typing import Any

from maze_jax.analysis.mazebench import describe_mazebench
from maze_jax.analysis.tables import printable, share, table
from maze_jax.config.schema import Config
from maze_jax.config.world import WorldConfig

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
    if "by_level" in scores:
        return describe_mazebench(scores)
    parts = scores["by_part"] | ({"all": scores} if len(scores["by_part"]) > 1 else {})
    if "trace_accuracy" not in scores:
        header = ["Mazes", "Records", "Accuracy (95 % interval)", "Stay put", "Cells visited"]
        return table(header, [_row(name, part, share(part["baselines"]["stay_put"])) for name, part in parts.items()])
    header = ["Mazes", "Traces", "Sentences right (95 % interval)", "Whole traces right", "Cells visited"]
    rows = [_row(name, part, share(part["trace_accuracy"], part["trace_interval"])) for name, part in parts.items()]
    steps = scores["by_event"] | ({"any move tried before": scores["tried_before"]} if "tried_before" in scores else {})
    events = [[name, f"{s['steps']:,}", share(s["accuracy"], s["interval"])] for name, s in steps.items()]
    return table(header, rows) + "\n\n" + table(["Event", "Steps", "Sentences right (95 % interval)"], events)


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


def _row(name: str, part: dict[str, Any], extra: str) -> list[str]:
    accuracy = share(part["accuracy"], part["interval"])
    return [name, f"{part['records']:,}", accuracy, extra, f"{part['distinct_cells']:.1f}"]
