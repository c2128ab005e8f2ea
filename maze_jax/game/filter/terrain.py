"""Guesses at the unseen walls, rivers and pits of a partial map."""

import numpy as np
from scipy.special import expit

from maze_jax.game.filter import board as b
from maze_jax.game.filter.hypotheses import Survey, count, count_sides

Features = dict[str, np.ndarray | float]

# Logistic regressions on the features below, fitted to generated mazes.
RIVER_WEIGHTS = {
    "bias": 0.8,
    "log_spare": 0.98,
    "beside_end": 6.67,
    "near_end": 1.57,
    "all_started": -0.38,
    "river_sides": -1.37,
    "walls": -0.7,
    "on_border": -0.68,
    "land_sides": -0.55,
}
OPEN_WEIGHTS = {
    "bias": 0.31,
    "both_river": 2.54,
    "both_land": -0.51,
    "closed_sides": 0.23,
    "last_side": 3.47,
    "last_side_sealed": -4.33,
    "land_sides": -0.2,
    "rivers": 0.47,
}


def linear(weights: dict[str, float], features: Features) -> np.ndarray:
    """Returns the weighted sum of the features."""
    return np.asarray(sum(weight * features[name] for name, weight in weights.items()))


class Terrain:
    """Probabilities that are 0 or 1 wherever the map is known.

    Attributes:
        river: [cell, map], that a cell is a river.
        pit: [cell, map], that it is a pit.
        open: [direction, cell, map], that a side lets the player into the next cell.
    """

    def __init__(self, survey: Survey) -> None:
        board = survey.board
        maps = survey.maps
        self.river = survey.river.astype(np.float32)
        if board.rivers != 0:
            unseen = survey.unknown & (maps.whole_rivers != board.rivers)
            self.river += unseen * expit(linear(RIVER_WEIGHTS, river_features(survey)))

        pits = maps.kind == b.PIT
        unplaced = 1 if board.pits is None else np.maximum(board.pits - count(pits), 0)
        self.pit = pits + survey.unknown * (1 - self.river) * np.minimum(unplaced / (count(survey.unknown) + 1), 1)

        guess = expit(linear(OPEN_WEIGHTS, open_features(survey, self.river)))
        guess = np.where(survey.same_region, 0.03, guess)
        guess = np.where(survey.river & survey.behind(survey.river), 1, guess)
        known_open = (maps.side == b.OPEN) | (maps.side == b.BLOWN)
        self.open = np.where(survey.untried & board.inner, guess, known_open).astype(np.float32)


def river_features(survey: Survey) -> Features:
    """Describes unknown cells. A river goes on from each of its loose ends, into one of the neighbours."""
    board = survey.board
    passes = board.inner & ~survey.walls
    unknown = count(survey.unknown)
    spare = np.maximum(0.33 * board.cells - count(survey.river), 0.5) / (unknown + 1)
    ends = (survey.heads | survey.tails) / np.maximum(survey.ways_on + 3 * count_sides(survey.joinable), 1)
    beside_end = (ends[board.neighbour] * passes).sum(0) * survey.unknown
    onward = beside_end / np.maximum(survey.ways_on, 1)
    near_end = (onward[board.neighbour] * passes).sum(0) * survey.unknown
    return {
        "bias": 1.0,
        "log_spare": np.log(spare),
        "beside_end": np.minimum(beside_end, 1),
        "near_end": near_end,
        "all_started": count(survey.river & (survey.maps.predecessor == b.NOWHERE)) >= (board.rivers or 2),
        "river_sides": count_sides(survey.behind(survey.river)),
        "walls": count_sides(survey.walls),
        "on_border": board.on_border,
        "land_sides": count_sides(survey.behind(survey.land)),
    }


def open_features(survey: Survey, river: np.ndarray) -> Features:
    """Describes untried sides, in the same way from both their cells. Every cell needs some way in."""
    board = survey.board
    beyond = river[board.neighbour]
    unreached = survey.unknown & ~(survey.maps.side == b.OPEN).any(0)
    last_side = unreached & (survey.closed_sides == 3)

    def both(values: np.ndarray) -> np.ndarray:
        values = values.astype(np.float32)
        return values + values[board.neighbour]

    return {
        "bias": 1.0,
        "both_river": river * beyond,
        "both_land": survey.land & survey.behind(survey.land),
        "closed_sides": both(unreached * survey.closed_sides),
        "last_side": both(last_side),
        "last_side_sealed": both(last_side) * (b.PACK in board.objects),
        "land_sides": both(unreached * count_sides(survey.behind(survey.land) & survey.untried)),
        "rivers": float(board.rivers != 0),
    }
