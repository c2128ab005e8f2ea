"""Guesses at where the missing objects and the exit are.

The generator puts them on the cells that a random walk visits least, so we work out such a walk on the partial map.
"""

import numpy as np

from maze_jax.game.filter import board as b
from maze_jax.game.filter.hypotheses import Survey, count, count_sides
from maze_jax.game.filter.prior import barred_from_exit
from maze_jax.game.filter.routes import Routes
from maze_jax.game.filter.terrain import Features, Terrain, linear

# Log-linear models on the features below, fitted to generated mazes. With a boat the exit is at a source.
OBJECT_WEIGHTS = {
    "log_dry": 0.81,
    "log_visits": -0.32,
    "closed_sides": 0.37,
    "banks": 0.42,
    "from_start": 0.21,
    "barred": -5.95,
}
EXIT_WEIGHTS = {
    "log_visits": -0.29,
    "log_visits_river": -0.12,
    "river": 0.79,
    "banks": 0.55,
    "pit": -0.34,
    "barred": -7.37,
    "corner": -0.59,
    "from_objects": -0.79,
}
SOURCE_WEIGHTS = {
    "log_river": 1.34,
    "river": -2.93,
    "source": 1.3,
    "barred": -5.53,
    "inner_side": -4.91,
    "row_order": -4.15,
    "beside_head": 0.44,
    "to_head": -0.22,
    "source_known": -4.22,
}
WALK_LENGTH = 300


class Targets:
    """Distributions over the places that have not been ruled out.

    Attributes:
        object: [cell, map], of a missing object.
        pack: [cell, map], of the pack of grenades, which is placed uniformly.
        exit: [direction, cell, map], of the exit. It is certain once the exit is found.
    """

    def __init__(self, survey: Survey, terrain: Terrain, routes: Routes) -> None:
        board = survey.board
        features = cell_features(survey, terrain, routes)
        self.object = _normalised(survey.unknown * np.exp(linear(OBJECT_WEIGHTS, features)))
        self.pack = _normalised(survey.unknown * np.exp(features["log_dry"]))

        found = survey.maps.side == b.EXIT
        weights = SOURCE_WEIGHTS if b.BOAT in board.objects else EXIT_WEIGHTS
        guess = (survey.untried & ~board.inner) * np.exp(linear(weights, features | exit_features(survey)))
        self.exit = _normalised(np.where(count(found) > 0, found, guess))


def _normalised(mass: np.ndarray) -> np.ndarray:
    return mass / np.maximum(mass.reshape(-1, mass.shape[-1]).sum(0), 1e-30)


def _walk(survey: Survey, terrain: Terrain, routes: Routes) -> np.ndarray:
    """Returns the transition probabilities [map, from, to] of a random walk without boat or bombs."""
    cells = np.arange(survey.board.cells)
    lands = np.exp(np.maximum(routes.landing.min(-1, keepdims=True) - routes.landing, -20))
    lands /= lands.sum(-1, keepdims=True)
    steps = (terrain.open[..., None] * lands[survey.board.neighbour]).mean(0)
    steps[cells, :, cells] += 1 - terrain.open.mean(0)
    return steps.transpose(1, 0, 2)


def _visits(walk: np.ndarray, origin: np.ndarray, length: float) -> np.ndarray:
    """Returns the visits to each cell by walks of this mean length from `origin`, relative to an even spread."""
    cells = len(origin)
    system = np.eye(cells, dtype=np.float32) - (1 - 1 / length) * walk.transpose(0, 2, 1)
    return np.linalg.solve(system, origin.T[..., None].astype(np.float32))[..., 0].T * cells / length


def cell_features(survey: Survey, terrain: Terrain, routes: Routes) -> Features:
    """Describes cells by how remote they are."""
    board = survey.board
    placed = survey.objects & (survey.maps.kind != b.PACK)
    origin = _normalised(placed + (board.from_start == 0) * 1.0)
    walk = _walk(survey, terrain, routes)
    visits = np.log(np.maximum(_visits(walk, origin, WALK_LENGTH), 0) + 0.02)
    return {
        "log_dry": np.log(np.maximum(1 - terrain.river - terrain.pit, 1e-3)),
        "log_river": np.log(terrain.river + 0.01),
        "log_visits": visits,
        "log_visits_river": visits * survey.river,
        "from_start": np.log(board.from_start + 1.0),
        "closed_sides": survey.closed_sides,
        "banks": (terrain.river[board.neighbour] * terrain.open).sum(0) * (1 - terrain.river),
        "river": terrain.river,
        "pit": survey.maps.kind == b.PIT,
        "source": survey.maps.kind == b.SOURCE,
        # The generator puts no object on the first cell.
        "barred": np.arange(board.cells)[:, None] == 0,
    }


def exit_features(survey: Survey) -> Features:
    """Describes the sides of the border."""
    board = survey.board
    outer = ~board.inner
    placed = survey.objects & (survey.maps.kind != b.PACK)
    return {
        "from_objects": np.log1p(np.where(placed[:, None], board.manhattan[..., None], 5).min(0)),
        "barred": barred_from_exit(survey),
        "corner": count_sides(outer) > 1,
        "inner_side": np.cumsum(outer, axis=0) > 1,
        "row_order": np.arange(board.cells)[:, None] / board.cells * (board.rivers != 1),
        "beside_head": survey.behind(survey.heads).any(0) & survey.unknown,
        "to_head": np.where(survey.heads[:, None], board.manhattan[..., None], 6).min(0) * survey.unknown,
        "source_known": (count(survey.maps.kind == b.SOURCE) == board.rivers) & survey.unknown,
    }
