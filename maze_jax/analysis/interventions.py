"""Editing a model's memory in the middle of a walk, to see what its answer rests on.

Each walk has a donor: the same maze, with other actions before the edit and the same after it. Up to the edit, the
chosen places and channels of every frame are the donor's, or zero, and the rest are the walk's own.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.data.walks import Walk, replay
from maze_jax.env.maze import best_cell, only
from maze_jax.models.parameters import Parameters
from maze_jax.scoring.intervals import wilson
from maze_jax.tasks.predictor import Predictor

NAMED_CELLS = ("all", "players", "others")


class Intervention(NamedTuple):
    """`cells` is one of `NAMED_CELLS`, or cells of the board. `players` are where the two walks stand at the edit."""

    kind: str
    cells: str | Sequence[tuple[int, int]] = "all"
    channels: Sequence[int] | None = None


def intervene(
    predictor: Predictor, parameters: Parameters, walks: Walk, at: int, edits: Sequence[Intervention], channels: int
) -> list[dict[str, Any]]:
    """Edits after `at` actions. It counts the walks whose donor ends elsewhere, where an answer can follow only one."""
    chosen_EHW, channels_ED = np.zeros((len(edits), *walks.maze.canvas), bool), np.zeros((len(edits), channels), bool)
    for board, own_channels, edit in zip(chosen_EHW, channels_ED, edits, strict=True):
        own_channels[slice(None) if edit.channels is None else list(edit.channels)] = True
        if not isinstance(edit.cells, str):
            board[*np.transpose(edit.cells)] = True
    flags = [np.array([edit.cells in names for edit in edits]) for names in (("all", "players"), ("all", "others"))]
    transplants = np.array([edit.kind == "transplant" for edit in edits])

    def answers(model: Any, walk: Walk, donor_actions: jax.Array, sentence_bytes: int) -> tuple[jax.Array, ...]:
        donor = walk.replace(actions=donor_actions)
        (walk, own_path), (donor, donor_path) = (replay(each, is_trace=False) for each in (walk, donor))
        example = predictor.encode(walk)
        (own, cells_HW2), theirs = model.frames(example), model.frames(predictor.encode(donor)).values
        players = only(own_path.states.position[at - 1], example.canvas) | only(
            donor_path.states.position[at - 1], example.canvas
        )

        def answer(edit: tuple[jax.Array, ...]) -> jax.Array:
            chosen, own_channels, on_players, on_others, transplant = edit
            chosen = chosen | jnp.where(players, on_players, on_others)
            inside = jnp.all((cells_HW2 >= 0) & (cells_HW2 < jnp.array(example.canvas)), -1)
            mask = jnp.where(inside, chosen[cells_HW2[..., 0], cells_HW2[..., 1]], on_others)[..., None] & own_channels
            edited = jnp.where(mask, theirs * transplant, own)
            belief = model.belief(example, lambda index, frame: jnp.where(index <= at, edited[index], frame))
            return jnp.where(belief.max() > 0, best_cell(belief), -1)

        return walk.position, donor.position, jax.lax.map(answer, (chosen_EHW, channels_ED, *flags, transplants))

    others = np.random.default_rng(0).integers(0, 4, walks.actions.shape)
    donors = np.where(np.arange(walks.actions.shape[1]) < at, others, walks.actions).astype(np.int8)
    own_R2, donor_R2, answers_RE2 = predictor.apply_whole(answers, parameters, walks, donors)
    differ = np.any(own_R2 != donor_R2, 1)

    def shares(answers_R2: np.ndarray) -> dict[str, Any]:
        scores: dict[str, Any] = {"records": int(differ.sum())}
        for name, truth in (("follows_donor", donor_R2), ("keeps_own", own_R2)) if differ.any() else ():
            scores[name] = float(np.all(answers_R2 == truth, 1)[differ].mean())
            scores[f"{name}_interval"] = wilson(scores[name], scores["records"])
        return scores

    return [edit._asdict() | shares(answers_RE2[:, index]) for index, edit in enumerate(edits)]
