import numpy as np
import pytest

from maze_jax.final_map.scores import measure, summarise
from maze_jax.grid_worlds import Walk


def scores_of(first, final, predicted, layouts, seen):
    first, final, predicted = (np.array(rows)[:, None] for rows in (first, final, predicted))
    return summarise(measure(Walk(first, None, None, final, None), predicted, layouts, np.array(seen)))


def test_whole_maps_changed_cells_and_the_trivial_predictor():
    scores = scores_of(
        first=[[1, 0, 0], [1, 0, 0], [1, 0, 0], [1, 0, 0]],
        final=[[0, 1, 0], [0, 1, 0], [0, 1, 0], [1, 0, 0]],
        # Right; wrong in a changed cell; wrong only in a cell that stayed; right.
        predicted=[[0, 1, 0], [1, 1, 0], [0, 1, 1], [1, 0, 0]],
        layouts=list("aabc"),
        seen=[True, False, False, False],
    )
    assert (scores.accuracy, scores.nothing_changes, scores.layouts) == (0.5, 0.25, 3)
    assert scores.changed_cells == pytest.approx(5 / 6)
    assert (scores.seen_records, scores.unseen.accuracy) == (1, pytest.approx(1 / 3))
    assert scores.interval is None


def test_walks_that_change_nothing_have_no_score_of_changed_cells():
    grids = [[1, 0]] * 6
    scores = scores_of(grids, grids, grids, list("abcdef"), [False] * 6)
    assert scores.to_dict()["changed_cells"] is None
    assert scores.nothing_changes == 1
    assert scores.interval[0] < 0.7
    assert "Nothing changes" in str(scores)
