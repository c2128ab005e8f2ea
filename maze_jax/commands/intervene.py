"""The `intervene` verb."""

import argparse
import re
from typing import Any

from maze_jax.analysis.interventions import NAMED_CELLS, Intervention, intervene
from maze_jax.analysis.probes import frame_shape
from maze_jax.analysis.tables import share, table
from maze_jax.commands.output import show
from maze_jax.commands.runs import generating_task, open_run
from maze_jax.env.splits import Split
from maze_jax.errors import InputError

_KINDS = ("transplant", "silence")


def run(arguments: argparse.Namespace) -> int:
    stored = open_run(arguments)
    task = generating_task(stored, arguments)
    if task.config.is_text:
        raise InputError("intervene follows a predicted position, so it needs a run of the seq or per_step task")
    walks = task.longest_walks(Split.TEST)
    channels, horizon = frame_shape(task.predictor, walks)[-1], walks.actions.shape[1]
    at = arguments.at or -(-horizon // 2)
    if at > horizon:
        raise InputError(f"--at is {at}, but the walks have {horizon} actions")
    has_cells = task.config.model.memory != "slots"
    if not has_cells and arguments.cells not in (None, "all"):
        raise InputError("--cells: this memory has slots, which lie on no cell")
    chosen = [_cells(arguments.cells, walks.maze.canvas)] if arguments.cells else NAMED_CELLS[: 3 if has_cells else 1]
    edits = [Intervention(kind, cells, _channels(arguments.channels, channels)) for kind in _KINDS for cells in chosen]
    rows = intervene(
        task.predictor, stored.weights.trainable, walks, at, [Intervention("none", "all", ()), *edits], channels
    )
    if not rows[0]["records"]:
        raise InputError("every donor ends where its walk does: raise --count")
    header = ["Edit", "Cells", "Follows the donor (95 % interval)", "Keeps its own answer"]
    text = (
        f"After action {at} of {horizon}, on channels {arguments.channels or f'0-{channels - 1}'}; "
        f"{rows[0]['records']:,} walks whose donor ends elsewhere:\n{table(header, list(map(_row, rows)))}"
    )
    show(arguments, {"at": at, "horizon": horizon, "step": stored.step, "interventions": rows}, text)
    return 0


def _row(scores: dict[str, Any]) -> list[str]:
    cells = scores["cells"] if isinstance(scores["cells"], str) else " ".join(map(str, scores["cells"]))
    shares = (share(scores[name], scores[f"{name}_interval"]) for name in ("follows_donor", "keeps_own"))
    return [scores["kind"], "-" if scores["kind"] == "none" else cells, *shares]


def _cells(text: str, board: tuple[int, int]) -> str | list[tuple[int, int]]:
    if text in NAMED_CELLS:
        return text
    matches = [re.fullmatch(r"\s*([0-9]{1,4})\s*,\s*([0-9]{1,4})\s*", part) for part in text.split("/")]
    cells = [(int(match[1]), int(match[2])) for match in matches if match]
    if len(cells) < len(matches) or any(row >= board[0] or column >= board[1] for row, column in cells):
        raise InputError(
            f"--cells is {text!r}, but must be {', '.join(NAMED_CELLS)}, "
            f"or cells of the {board[0]}x{board[1]} board such as 0,1/1,1"
        )
    return cells


def _channels(text: str | None, count: int) -> list[int] | None:
    if text is None:
        return None
    matches = [re.fullmatch(r"\s*([0-9]{1,6})(?:-([0-9]{1,6}))?\s*", part) for part in text.split(",")]
    ranges = [range(int(match[1]), int(match[2] or match[1]) + 1) for match in matches if match]
    if len(ranges) < len(matches) or not all(ranges) or max(own[-1] for own in ranges) >= count:
        raise InputError(f"--channels is {text!r}, but must be numbers or ranges below {count}, such as 0,2-5")
    return sorted({channel for own in ranges for channel in own})
