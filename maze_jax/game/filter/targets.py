"""Guesses at where the missing objects and the exit are.

The generator puts them on the cells that a random walk visits least, so we work out such a walk on the partial map.
"""

import numpy as np

from maze_jax.game.filter import board as b
from maze_jax.game.filter.hypotheses import Survey, count, count_sides
from maze_jax.game.filter.prior import barred_from_exit
from maze_jax.game.filter.routes import Routes
from maze_jax.game.filter.terrain import Features, Terrain, linear

# Log-linear models on the features below.
OBJECT_WEIGHTS = {"log_dry": 1.0, "closed_sides": 0.4, "log_early_visits": -0.3, "barred": -6.0}
EXIT_WEIGHTS = {"barred": -6.0, "log_visits": -0.3, "from_start": 0.5}
SOURCE_WEIGHTS = {"log_river": 1.0, "source": 4.0, "barred": -6.0, "inner_side": -3.0}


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
    lands = np.exp(routes.landing.min(-1, keepdims=True) - routes.landing)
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
    from_objects = np.where(placed[:, None], board.manhattan[..., None], 5).min(0)
    visits = np.log(np.maximum(_visits(walk, origin, 300), 0) + 0.02)
    return {
        "log_dry": np.log(np.maximum(1 - terrain.river - terrain.pit, 1e-3)),
        "log_river": np.log(terrain.river + 0.01),
        "log_visits": visits,
        "log_visits_river": visits * survey.river,
        "log_visits_unknown": visits * survey.unknown,
        "log_visits_plain": visits * (board.rivers == 0),
        "log_early_visits": np.log(np.maximum(_visits(walk, origin, 8), 0) + 0.02),
        "from_start": np.log(board.from_start + 1.0),
        "from_objects": np.log(from_objects + 1.0),
        "closed_sides": survey.closed_sides,
        "open_sides": terrain.open.sum(0),
        "dead_end": np.prod(1 - terrain.open, 0) + _one_open_side(terrain.open),
        "ways_on": survey.ways_on,
        "sealed": (survey.closed_sides == 4) * (b.PACK in board.objects),
        "closed_sealed": count_sides(survey.walls) * (b.PACK in board.objects),
        "banks": (terrain.river[board.neighbour] * terrain.open).sum(0) * (1 - terrain.river),
        "pit_sides": (terrain.pit[board.neighbour] * terrain.open).sum(0),
        "on_border": board.on_border,
        "unknown": survey.unknown,
        "river": terrain.river,
        "mouth": survey.maps.kind == b.MOUTH,
        "pit": survey.maps.kind == b.PIT,
        "source": survey.maps.kind == b.SOURCE,
        "barred": np.arange(board.cells)[:, None] == 0,
    }


def _one_open_side(is_open: np.ndarray) -> np.ndarray:
    closed = np.maximum(1 - is_open, 1e-4)
    return closed.prod(0) * (is_open / closed).sum(0)


def exit_features(survey: Survey) -> Features:
    """Describes the sides of the border."""
    board = survey.board
    outer = ~board.inner
    return {
        "barred": barred_from_exit(survey),
        "corner": count_sides(outer) > 1,
        "inner_side": np.cumsum(outer, axis=0) > 1,
        "row_order": np.arange(board.cells)[:, None] / board.cells * (board.rivers != 1),
        "beside_head": survey.behind(survey.heads).any(0) & survey.unknown,
        "beside_tail": survey.behind(survey.tails).any(0) & survey.unknown,
        "to_head": np.where(survey.heads[:, None], board.manhattan[..., None], 6).min(0) * survey.unknown,
        "source_known": (count(survey.maps.kind == b.SOURCE) == board.rivers) & survey.unknown,
    }
