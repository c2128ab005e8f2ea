"""How likely the game's generator is to make a maze that agrees with a partial map.

Play is deterministic, so this is also the weight of a hypothesis that the rules have not removed.
"""

import numpy as np
from scipy.special import betaln, gammaln

from maze_jax.game.filter import board as b
from maze_jax.game.filter.hypotheses import Hypotheses, Survey, count

# The log of the factor for each occurrence of a pattern that `patterns` counts. They were fitted to tell the true
# hypothesis from its rivals in generated mazes. The last is set by hand, so that any other maze stays possible.
WEIGHTS = {
    "open_on_land": -0.3,
    "wall_on_land": -0.65,
    "implied_wall": -0.1,
    "wall_to_unknown": -0.87,
    "open_bank": -0.05,
    "wall_on_bank": -1.1,
    "loop": -4.0,
    "enclosed_cell": -4.1,
    "three_closed_sides": -0.32,
    "straight_river": 0.58,
    "rivers_touch": -0.2,
    "end_with_one_way": -0.83,
    "end_with_two_ways": -0.25,
    "end_that_can_join": 0.64,
    "extra_stretch": -0.25,
    "excess_river_cell": -1.07,
    "missing_river_cell": -0.67,
    "object_near_object": -0.95,
    "object_closed_side": 0.82,
    "against_generator": -8.0,
}


def log_prior(board: b.Board, maps: Hypotheses) -> np.ndarray:
    """Returns the log probability of each map, up to a constant. It is -inf if the opening's counts forbid it."""
    survey = Survey(board, maps)
    total = log_counts(survey) + maps.log_links
    for name, occurrences in patterns(survey).items():
        total += WEIGHTS[name] * occurrences
    return total


def log_counts(survey: Survey) -> np.ndarray:
    """Returns the log probability that the known cells and border hold as many of each feature as they do."""
    board = survey.board
    maps = survey.maps
    unknown = count(survey.unknown)
    known = board.cells - unknown
    log_factorial = gammaln(np.arange(4 * board.cells + 1) + 1)

    def log_ways(places: np.ndarray, missing: np.ndarray) -> np.ndarray:
        possible = (missing >= 0) & (missing <= places)
        missing = np.where(possible, missing, 0)
        ways = log_factorial[places] - log_factorial[missing] - log_factorial[places - missing]
        return np.where(possible, ways, -np.inf)

    total = log_ways(count(survey.untried & ~board.inner), 1 - count(maps.side == b.EXIT))
    for kind, number in ((b.PIT, board.pits), (b.SOURCE, board.rivers), (b.MOUTH, board.rivers)):
        if number != 0:
            found = count(maps.kind == kind)
            total += betaln(found + 1, known - found + 15) if number is None else log_ways(unknown, number - found)
    if board.rivers != 0:
        # About a quarter of the cells are a river's body.
        found = count(maps.kind == b.BODY)
        total += found * np.log(0.25) + (known - found) * np.log(0.75)
    for kind in board.objects:
        found = count(maps.kind == kind)
        # These are not certain: a maze may lack its pack, and the player may have forgotten where an object lay.
        total += np.where(found == 0, np.log(unknown + 0.01), -20.0 * (found - 1))
    return total


def patterns(survey: Survey) -> dict[str, np.ndarray]:
    """Counts the patterns that the generator favours or avoids."""
    found = _wall_patterns(survey) | _object_patterns(survey)
    found["against_generator"] = _broken_placements(survey)
    if survey.board.rivers != 0:
        found |= _river_patterns(survey)
        found["against_generator"] += _broken_rivers(survey)
    return found


def _wall_patterns(survey: Survey) -> dict[str, np.ndarray]:
    """The land is nearly a tree, and a river's banks have few walls."""
    is_open = survey.maps.side == b.OPEN
    on_land = survey.land & survey.behind(survey.land)
    bank = survey.land & survey.behind(survey.river)
    # A side between two cells of one region is as good as a wall, whether or not it was tried.
    implied = on_land & survey.same_region & ~is_open
    enclosed = survey.closed_sides == 4
    sealed = int(b.PACK in survey.board.objects)
    return {
        "open_on_land": count(on_land & is_open) // 2,
        "wall_on_land": count(on_land & survey.walls & ~implied) // 2,
        "implied_wall": count(implied) // 2,
        "wall_to_unknown": count(survey.walls & survey.unknown),
        "open_bank": count(bank & is_open),
        "wall_on_bank": count(bank & survey.walls),
        "loop": survey.maps.loops,
        "enclosed_cell": np.maximum(count(enclosed) - sealed, 0),
        "three_closed_sides": count(survey.closed_sides == 3),
    }


def _river_patterns(survey: Survey) -> dict[str, np.ndarray]:
    """Rivers are long, rather straight, and keep away from each other."""
    board = survey.board
    maps = survey.maps
    cells = np.arange(board.cells, dtype=np.int16)[:, None]
    linked = maps.successor != b.NOWHERE
    links = count(survey.river & linked)
    straight = linked & (maps.predecessor != b.NOWHERE) & (maps.successor - cells == cells - maps.predecessor)
    river_cells = count(survey.river)
    loose = survey.heads | survey.tails
    can_join = survey.joinable.any(0)
    all_whole = maps.whole_rivers == board.rivers
    return {
        "straight_river": count(survey.river & straight),
        "rivers_touch": count(survey.river & survey.behind(survey.river)) // 2 - links,
        "end_with_one_way": count(loose & ~can_join & (survey.ways_on == 1)),
        "end_with_two_ways": count(loose & ~can_join & (survey.ways_on == 2)),
        "end_that_can_join": count(loose & can_join),
        "extra_stretch": np.maximum(river_cells - links - (board.rivers or 2), 0),
        "excess_river_cell": np.maximum(river_cells - 0.38 * board.cells, 0),
        "missing_river_cell": all_whole * np.maximum(0.27 * board.cells - river_cells, 0),
    }


def _object_patterns(survey: Survey) -> dict[str, np.ndarray]:
    """Objects lie in dead ends, away from each other."""
    board = survey.board
    # The pack is placed uniformly.
    placed = survey.objects & (survey.maps.kind != b.PACK)
    return {
        "object_near_object": count(placed & survey.behind(placed) & ~survey.walls) // 2,
        "object_closed_side": count(placed & (survey.walls | ~board.inner)),
    }


def barred_from_exit(survey: Survey) -> np.ndarray:
    """Returns the cells on which the generator does not put the exit."""
    board = survey.board
    maps = survey.maps
    source = maps.kind == b.SOURCE
    if b.BOAT in board.objects:
        return ~survey.unknown & ~source
    placed = survey.objects & (maps.kind != b.PACK)
    barred = placed | survey.behind(placed).any(0) | source | (board.from_start == 0)
    flows_here = maps.predecessor == board.neighbour[..., None]
    return barred | (survey.behind(source) & flows_here).any(0)


def _broken_placements(survey: Survey) -> np.ndarray:
    """Counts the exits and objects that lie where the generator puts none."""
    kind = survey.maps.kind
    exits = count((survey.maps.side == b.EXIT).any(0) & barred_from_exit(survey))
    return exits + (survey.objects[0] & (kind[0] != b.PACK))


def _broken_rivers(survey: Survey) -> np.ndarray:
    """Counts what the generator's rivers never do."""
    board = survey.board
    maps = survey.maps
    loose = survey.heads | survey.tails
    broken = count(survey.walls & survey.river & survey.behind(survey.river)) // 2
    broken += count(loose & (survey.ways_on == 0) & ~survey.joinable.any(0))
    if board.rivers is not None:
        broken += (maps.whole_rivers >= board.rivers) & loose.any(0)
    if b.BOAT in board.objects:
        broken += count((maps.kind == b.SOURCE) & ~board.on_border)
    return broken
