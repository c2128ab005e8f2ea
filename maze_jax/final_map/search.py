"""Breadth-first search over grids. It knows a world only through the function that it is given."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# From grids [N, H, W] to the grid after each action [N, A, H, W], and whether that grid is a goal [N, A].
Expand = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Search(NamedTuple):
    """The actions of a shortest plan, or None, and the number of different grids that were reached."""

    plan: list[int] | None
    states: int


def shortest_plan(first_HW: np.ndarray, expand: Expand, max_steps: int, max_states: int) -> Search:
    """Searches until it meets a goal, runs out of new grids, or reaches a limit."""
    came_from: dict[bytes, tuple[bytes, int] | None] = {first_HW.tobytes(): None}
    frontier = [first_HW]
    for _ in range(max_steps):
        successors, won = expand(np.stack(frontier))
        reached = []
        for (row, action), is_goal in np.ndenumerate(won):
            key = successors[row, action].tobytes()
            if key in came_from:
                continue
            came_from[key] = (frontier[row].tobytes(), action)
            if is_goal:
                return Search(_actions_to(key, came_from), len(came_from))
            if len(came_from) >= max_states:
                return Search(None, len(came_from))
            reached.append(successors[row, action])
        if not reached:
            break
        frontier = reached
    return Search(None, len(came_from))


def _actions_to(key: bytes, came_from: dict[bytes, tuple[bytes, int] | None]) -> list[int]:
    actions = []
    while (link := came_from[key]) is not None:
        key, action = link
        actions.append(action)
    return actions[::-1]
