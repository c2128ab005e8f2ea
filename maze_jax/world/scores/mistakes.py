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
    map: str
    actions: list[str]
    truth: str
    first_wrong_step: int | None = None

    def card(self) -> tuple[Scene, dict[str, str]]:
        step = self.first_wrong_step
        truth, ours = (text.split("\n")[step - 1] if step else text for text in (self.truth, self.prediction))
        scene = Scene.of(parse_map(self.map), parse_actions(self.actions[:step]))
        named = _CELL.fullmatch(ours)
        if named:
            scene = scene.replace(predicted=(int(named[1]), int(named[2])))
        return scene, {"Actions": " ".join(scene.actions), "Truth": truth, "Prediction": ours}


def wrong_records(
    dataset: WalkDataset,
    correct_RA: np.ndarray,
    predictions_for: Callable[[np.ndarray], Sequence[Sequence[str]]],
    most: int | None = None,
) -> list[WalkMistake]:
    """`predictions_for` gives those of some rows of the dataset."""
    wrong_RA = ~correct_RA & dataset.answers.asked(dataset.walks)[:, : correct_RA.shape[1]]
    if not len(rows := np.flatnonzero(wrong_RA.any(1))[:most]):
        return []
    walks = take(dataset.walks, rows)
    return [
        WalkMistake(
            source=dataset.source(int(row)),
            map=text,
            actions=[ACTION_WORDS[action] for action in dataset.walks.actions[row, : dataset.walks.length[row]]],
            truth="\n".join(truth),
            prediction="\n".join(ours),
            first_wrong_step=int(wrong_RA[row].argmax()) + 1 if dataset.answers.is_trace else None,
        )
        for row, text, truth, ours in zip(
            rows, map_texts(walks), dataset.answers.texts(walks), predictions_for(rows), strict=True
        )
    ]
