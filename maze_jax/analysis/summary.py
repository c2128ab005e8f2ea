"""One run's scores in words."""

from typing import Any

from maze_jax.analysis.tables import printable, share, table
from maze_jax.config.schema import Config

_FAILURES_SHOWN = 10


def describe_training(config: Config, result: dict[str, Any]) -> str:
    speed = f"{result['examples_per_second']:,.0f} examples a second on {result['devices']}"
    paragraphs = [
        f"Trained {result['parameters']:,} parameters for {result['steps']:,} steps, at {speed}.\n"
        f"Validation accuracy at step {result['selected_step']:,}: {share(result['accuracy'], result['interval'])}",
        "Test:\n" + describe_scores(result["test"]),
    ]
    data = getattr(config, "data", None)
    if getattr(config, "paper_run", "") and result["data"] != "released":
        paragraphs.append("Trained and scored on generated sets, not on the released files: not a reproduction.")
    elif note := protocol_note(result["data"], scored_on_files=bool(getattr(data, "test_files", ()))):
        paragraphs.append(note)
    return "\n\n".join([*paragraphs, f"Run folder: {printable(result['workdir'])}"])


def describe_scores(scores: dict[str, Any]) -> str:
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


def protocol_note(trained_on: str | None, *, scored_on_files: bool) -> str | None:
    """What a reader must know where the layout split does not stand between training and scoring."""
    generated = trained_on in ("stream", "generated")
    if generated and scored_on_files:
        return (
            "This run trained on generated mazes. The released files are outside our split by layout, so a score "
            "on them is not a reproduction of the paper's, and training may have seen their layouts."
        )
    if not generated and not scored_on_files:
        return "This run trained on files, which may hold layouts of the generated test split."
    return None


def _row(name: str, part: dict[str, Any], extra: str) -> list[str]:
    accuracy = share(part["accuracy"], part["interval"])
    return [name, f"{part['records']:,}", accuracy, extra, f"{part['distinct_cells']:.1f}"]
