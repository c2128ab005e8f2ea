"""Guesses at the unseen walls, rivers and pits of a partial map."""

import numpy as np
from scipy.special import expit

from maze_jax.game.filter import board as b
from maze_jax.game.filter.hypotheses import Survey, count, count_sides

Features = dict[str, np.ndarray | float]

# Logistic regressions on the features below.
RIVER_WEIGHTS = {"bias": 0.0, "log_spare": 0.8, "beside_end": 4.0, "near_end": 2.0}
OPEN_WEIGHTS = {"bias": 0.3, "bank": 1.0, "both_land": -0.5, "closed_sides": 0.4, "last_side": 2.0}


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
    further = near_end / np.maximum(survey.ways_on, 1)
    return {
        "bias": 1.0,
        "log_spare": np.log(spare),
        "beside_end": np.minimum(beside_end, 1),
        "near_end": near_end,
        "further": (further[board.neighbour] * passes).sum(0),
        "started": count(survey.river) >= 1,
        "all_started": count(survey.river & (survey.maps.predecessor == b.NOWHERE)) >= (board.rivers or 2),
        "river_sides": count_sides(survey.behind(survey.river)),
        "walls": count_sides(survey.walls),
        "on_border": board.on_border,
        "no_way_on": (survey.ways_on == 0) & (beside_end == 0),
        "one_way_on": survey.ways_on == 1,
        "land_sides": count_sides(survey.behind(survey.land)),
    }


def open_features(survey: Survey, river: np.ndarray) -> Features:
    """Describes untried sides, in the same way from both their cells. Every cell needs some way in."""
    board = survey.board
    beyond = river[board.neighbour]
    unreached = survey.unknown & ~(survey.maps.side == b.OPEN).any(0)
    last_side = unreached & (survey.closed_sides == 3)
    open_sides = count_sides((survey.maps.side == b.OPEN) & survey.land & survey.behind(survey.land))

    def both(values: np.ndarray) -> np.ndarray:
        values = values.astype(np.float32)
        return values + values[board.neighbour]

    return {
        "bias": 1.0,
        "bank": river + beyond - 2 * river * beyond,
        "both_river": river * beyond,
        "both_land": survey.land & survey.behind(survey.land),
        "both_unknown": survey.unknown & survey.behind(survey.unknown),
        "closed_sides": both(unreached * survey.closed_sides),
        "last_side": both(last_side),
        "last_side_sealed": both(last_side) * (b.PACK in board.objects),
        "land_sides": both(unreached * count_sides(survey.behind(survey.land) & survey.untried)),
        "open_sides": both(open_sides),
        "known_closed": both(survey.land * survey.closed_sides),
        "object": both(survey.objects),
        "rivers": float(board.rivers != 0),
        "along_border": board.on_border & board.on_border[board.neighbour],
    }
