"""Editing a model's memory in the middle of a walk, to see what its answer rests on.

Each walk has a donor: the same maze, with other actions before the edit and the same after it. Up to the edit, the
chosen places and channels of every frame are the donor's, or zero, and the rest are the walk's own.
"""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.config.world import WalkOptions
from maze_jax.env.maze import best_cell, only
from maze_jax.env.splits import Split
from maze_jax.errors import InputError
from maze_jax.nn.spec import Parameters
from maze_jax.reporting.reports import TOO_FEW_LAYOUTS, Report, Section
from maze_jax.reporting.tables import Table, share
from maze_jax.scoring.intervals import mean_interval
from maze_jax.world.analysis.memory import frame_shape
from maze_jax.world.answers import POSITION
from maze_jax.world.data.walks import Walk, walk_layouts
from maze_jax.world.predictor import Predictor
from maze_jax.world.task import WorldTask

NAMED_CELLS = ("all", "players", "others")


class Intervention(NamedTuple):
    """An edit. `cells` is one of `NAMED_CELLS`, where `players` are the two walks' cells at the edit, or a list."""

    kind: str
    cells: str | Sequence[tuple[int, int]] = "all"
    channels: Sequence[int] | None = None


class Outcome(Report, frozen=True, kw_only=True):
    """An edit, and the shares of the answers that are the donor's last cell and the walk's own."""

    INTERVAL = "follows_donor_interval"

    kind: str
    cells: str | Sequence[tuple[int, int]]
    channels: Sequence[int] | None
    records: int
    follows_donor: float
    follows_donor_interval: list[float] | None
    keeps_own: float
    keeps_own_interval: list[float] | None


class InterventionReport(Report, frozen=True):
    """What the answer follows when the memory is edited after `at` of `horizon` actions.

    `seen_records` counts the walks whose layout the run trained on.
    """

    at: int
    horizon: int
    step: int
    interventions: list[Outcome]
    split: str = "test"
    seen_records: int | None = None

    def blocks(self) -> list[Section]:
        def row(each: Outcome) -> list[str]:
            cells = each.cells if isinstance(each.cells, str) else " ".join(map(str, each.cells))
            shares = (
                share(each.follows_donor, each.follows_donor_interval),
                share(each.keeps_own, each.keeps_own_interval),
            )
            return [each.kind, "-" if each.kind == "none" else cells, *shares]

        last = self.interventions[-1]
        channels = "all channels" if last.channels is None else f"{len(last.channels)} of the channels"
        header = ["Edit", "Cells", "Follows the donor (95 % interval)", "Keeps its own answer"]
        return [
            f"After action {self.at} of {self.horizon}, on {channels}; "
            f"{last.records:,} walks whose donor ends elsewhere:",
            Table(header, list(map(row, self.interventions))),
            None if last.follows_donor_interval else TOO_FEW_LAYOUTS,
            f"The run trained on the layouts of {self.seen_records:,} walks." if self.seen_records else None,
        ]


def intervene(
    task: WorldTask,
    parameters: Parameters,
    step: int,
    options: WalkOptions,
    at: int | None,
    cells: str | None,
    channels: str | None,
) -> InterventionReport:
    """Tries each edit on the same walks. `Run.intervene` describes `at`, `cells` and `channels`."""
    if task.config.is_text:
        raise InputError("intervene follows a predicted position, so it needs a run of the seq or per_step task")
    walks = task.splits.longest_walks(Split.TEST, options)
    width = frame_shape(task.predictor, walks)[-1]
    horizon = walks.actions.shape[1]
    at = at or math.ceil(horizon / 2)
    if at > horizon:
        raise InputError(f"--at is {at}, but the walks have {horizon} actions")
    has_cells = getattr(task.config.model, "memory", None) != "slots"
    if not has_cells and cells not in (None, "all"):
        raise InputError("--cells: this memory has slots, which lie on no cell")
    chosen = [_cells(cells, walks.maze.canvas)] if cells else NAMED_CELLS[: 3 if has_cells else 1]
    edits = [
        Intervention(kind, place, _channels(channels, width)) for kind in ("transplant", "silence") for place in chosen
    ]
    outcomes = _outcomes(task.predictor, parameters, walks, at, [Intervention("none", "all", ()), *edits], width)
    return InterventionReport(at, horizon, step, outcomes, seen_records=task.count_seen(walks))


def _outcomes(
    predictor: Predictor, parameters: Parameters, walks: Walk, at: int, edits: Sequence[Intervention], channels: int
) -> list[Outcome]:
    """Returns the outcome of each edit after `at` actions. E counts the edits.

    Only the walks whose donor ends elsewhere are counted, since there an answer can follow only one of the two.
    """
    # The edits become arrays, so that one compiled program makes them all.
    listed_cells_EHW = np.zeros((len(edits), *walks.maze.canvas), bool)
    channels_ED = np.zeros((len(edits), channels), bool)
    for index, edit in enumerate(edits):
        channels_ED[index, slice(None) if edit.channels is None else list(edit.channels)] = True
        if not isinstance(edit.cells, str):
            listed_cells_EHW[index, *np.transpose(edit.cells)] = True
    on_players_E = np.array([edit.cells in ("all", "players") for edit in edits])
    on_others_E = np.array([edit.cells in ("all", "others") for edit in edits])
    transplants_E = np.array([edit.kind == "transplant" for edit in edits])

    def answers(model: Any, walk: Walk, donor_actions: jax.Array, answer_budget: int) -> tuple[jax.Array, ...]:
        donor, donor_path = POSITION.replay(walk.replace(actions=donor_actions))
        walk, path = POSITION.replay(walk)
        example = predictor.encode(walk)
        frames, cells_HW2 = model.frames(example)
        donor_frames = model.frames(predictor.encode(donor)).values
        players_HW = only(path.states.position[at - 1], example.canvas)
        players_HW |= only(donor_path.states.position[at - 1], example.canvas)

        def answer(edit: tuple[jax.Array, ...]) -> jax.Array:
            listed_HW, channels_D, on_players, on_others, transplant = edit
            chosen_HW = listed_HW | jnp.where(players_HW, on_players, on_others)
            # A place of the frame that lies on no cell, such as a slot, counts among the others.
            on_a_cell = jnp.all((cells_HW2 >= 0) & (cells_HW2 < jnp.array(example.canvas)), -1)
            places = jnp.where(on_a_cell, chosen_HW[cells_HW2[..., 0], cells_HW2[..., 1]], on_others)
            edited = jnp.where(places[..., None] & channels_D, jnp.where(transplant, donor_frames, 0), frames)
            belief = model.belief(example, lambda index, frame: jnp.where(index <= at, edited[index], frame))
            return jnp.where(belief.max() > 0, best_cell(belief), -1)

        answers_E2 = jax.lax.map(answer, (listed_cells_EHW, channels_ED, on_players_E, on_others_E, transplants_E))
        return walk.position, donor.position, answers_E2

    # A donor takes random actions up to the edit, and the walk's own after it.
    others = np.random.default_rng(0).integers(0, 4, walks.actions.shape)
    donors = np.where(np.arange(walks.actions.shape[1]) < at, others, walks.actions).astype(np.int8)
    own_R2, donor_R2, answers_RE2 = predictor.apply_whole(answers, parameters, walks, donors)
    differ = np.any(own_R2 != donor_R2, 1)
    records = int(differ.sum())
    if not records:
        raise InputError("every donor ends where its walk does: raise --count")

    layouts = walk_layouts(walks)[differ]

    def outcome(edit: Intervention, answers_R2: np.ndarray) -> Outcome:
        follows = np.all(answers_R2 == donor_R2, 1)[differ]
        keeps = np.all(answers_R2 == own_R2, 1)[differ]
        return Outcome(
            **edit._asdict(),
            records=records,
            follows_donor=float(follows.mean()),
            follows_donor_interval=mean_interval(follows, layouts),
            keeps_own=float(keeps.mean()),
            keeps_own_interval=mean_interval(keeps, layouts),
        )

    return list(map(outcome, edits, answers_RE2.swapaxes(0, 1)))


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
    if len(ranges) < len(matches) or not all(ranges) or max(span[-1] for span in ranges) >= count:
        raise InputError(f"--channels is {text!r}, but must be numbers or ranges below {count}, such as 0,2-5")
    return sorted({channel for span in ranges for channel in span})
