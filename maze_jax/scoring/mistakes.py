"""Wrong answers as records, each with its map, its actions, the truth and the prediction."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from maze_jax.data.files import Table
from maze_jax.data.walks import map_texts, take, true_answers
from maze_jax.formats.sentences import ACTION_WORDS


def wrong_records(
    table: Table,
    correct_RA: np.ndarray,
    answers_for: Callable[[np.ndarray], Sequence[Sequence[str]]],
    *,
    is_trace: bool,
    most: int | None = None,
) -> list[dict[str, Any]]:
    """`answers_for` gives the predictions for some rows of the table."""
    wrong_RA = ~correct_RA & (np.arange(correct_RA.shape[1]) < np.asarray(table.walks.length)[:, None])
    rows = np.flatnonzero(wrong_RA.any(1))[:most]
    if not len(rows):
        return []
    walks = take(table.walks, rows)
    return [
        {
            "source": table.source(int(row)),
            "map": text,
            "actions": [ACTION_WORDS[action] for action in table.walks.actions[row, : table.walks.length[row]]],
            "truth": "\n".join(truth),
            "prediction": "\n".join(ours),
            **({"first_wrong_step": int(wrong_RA[row].argmax()) + 1} if is_trace else {}),
        }
        for row, text, truth, ours in zip(
            rows, map_texts(walks), true_answers(walks, is_trace=is_trace), answers_for(rows), strict=True
        )
    ]
