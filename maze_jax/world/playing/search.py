"""The shortest win under any table of moves. C is the number of cells on the canvas, row by row."""

import itertools

import numpy as np
from scipy.sparse import csgraph, csr_array

from maze_jax.env.winning import Goal


def shortest_win(goal: Goal, table_C4: np.ndarray) -> list[int] | None:
    """Returns the actions, the winning one included, or None if the table has no way. A negative entry is not taken."""
    # The graph's S states join a cell with what the player carries, and the last one is the win.
    staying_put_C1 = np.arange(len(table_C4))[:, None]
    first, after_S4 = goal.graph(np.where(table_C4 < 0, staying_put_C1, table_C4))
    count = len(after_S4)
    edges = csr_array((np.ones(after_S4.size), after_S4.ravel(), 4 * np.arange(count + 1)), (count, count))
    _, before_S = csgraph.breadth_first_order(edges, int(first))

    # Walk back from the win.
    states = [count - 1]
    while states[-1] != first:
        if before_S[states[-1]] < 0:
            return None
        states.append(before_S[states[-1]])
    return [int(np.argmax(after_S4[state] == after)) for state, after in itertools.pairwise(reversed(states))]
