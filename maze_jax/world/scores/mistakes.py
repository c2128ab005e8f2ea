"""Wrong answers as records."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from maze_jax.env.cells import ACTION_WORDS
from maze_jax.reporting.scene import Mistake, Scene
from maze_jax.text.maps import parse_map
from maze_jax.text.sentences import parse_actions
from maze_jax.trees import take
from maze_jax.world.data.dataset import WalkDataset
from maze_jax.world.data.walks import map_texts

_CELL = re.compile(r"<POS>\((-?[0-9]{1,9}), (-?[0-9]{1,9})\)</POS>")


class WalkMistake(Mistake, frozen=True, kw_only=True):
    """A walk with a wrong answer. For a trace, `first_wrong_step` counts from 1."""

    map: str
    actions: list[str]
    truth: str
    first_wrong_step: int | None = None

    def card(self) -> tuple[Scene, dict[str, str]]:
        step = self.first_wrong_step
        truth = self.truth
        prediction = self.prediction
        if step:  # Of a trace, show only the first sentence that is wrong.
            truth = truth.split("\n")[step - 1]
            prediction = prediction.split("\n")[step - 1]
        scene = Scene.of(parse_map(self.map), parse_actions(self.actions[:step]))
        named = _CELL.fullmatch(prediction)
        if named:
            scene = scene.replace(predicted=(int(named[1]), int(named[2])))
        return scene, {"Actions": " ".join(scene.actions), "Truth": truth, "Prediction": prediction}


def wrong_records(
    dataset: WalkDataset,
    correct_RA: np.ndarray,
    predictions_for: Callable[[np.ndarray], Sequence[Sequence[str]]],
    limit: int | None = None,
) -> list[WalkMistake]:
    """Returns the first records that have a wrong answer. `predictions_for` gives the answers to some rows."""
    answers = dataset.answers
    wrong_RA = ~correct_RA & answers.asked(dataset.walks)[:, : correct_RA.shape[1]]
    rows = np.flatnonzero(wrong_RA.any(1))[:limit]
    if not len(rows):
        return []
    walks = take(dataset.walks, rows)
    maps = map_texts(walks)
    truths = answers.texts(walks)
    predictions = predictions_for(rows)
    return [
        WalkMistake(
            source=dataset.source(row),
            map=maps[index],
            actions=[ACTION_WORDS[action] for action in walks.actions[index, : walks.length[index]]],
            truth="\n".join(truths[index]),
            prediction="\n".join(predictions[index]),
            first_wrong_step=int(wrong_RA[row].argmax()) + 1 if answers.is_trace else None,
        )
        for index, row in enumerate(rows.tolist())
    ]
