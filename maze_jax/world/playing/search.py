"""The shortest win under any table of moves. C is the number of cells on the canvas, row by row."""

from collections import deque

import numpy as np

from maze_jax.env.winning import Goal


def shortest_win(goal: Goal, table_C4: np.ndarray) -> list[int] | None:
    """Returns the actions, the winning one included, or None if the table has no way. A negative entry is not taken."""
    # The graph's S states join a cell with what the player carries, and the last one is the win.
    staying_put_C1 = np.arange(len(table_C4))[:, None]
    first, after_S4 = goal.graph(np.where(table_C4 < 0, staying_put_C1, table_C4))
    win = len(after_S4) - 1
    successors = after_S4.tolist()

    # A breadth-first search. SciPy's takes longer to import than this takes for a hundred mazes.
    arrivals: dict[int, tuple[int, int] | None] = {int(first): None}
    queue = deque(arrivals)
    while queue and win not in arrivals:
        state = queue.popleft()
        for action, after in enumerate(successors[state]):
            if after not in arrivals:
                arrivals[after] = state, action
                queue.append(after)

    # Walk back from the win.
    actions = []
    arrival = arrivals.get(win)
    while arrival:
        state, action = arrival
        actions.append(action)
        arrival = arrivals[state]
    return actions[::-1] or None
