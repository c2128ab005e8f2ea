"""A maze and the steps of a game in it, as the page draws them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from maze_jax.agents.hearing import sentence_number
from maze_jax.aliases import Json
from maze_jax.env.cells import ALL_ACTIONS, MOVES, Tile
from maze_jax.env.maze import Maze, with_fields
from maze_jax.env.rules import Drift, EventKind
from maze_jax.game.session import Session, on_shared_canvas
from maze_jax.text.maps import render_map
from maze_jax.text.sentences import EVENTS

Cell = tuple[int, int]


class Step(NamedTuple):
    """An action and its reply. `route` has the cells that the player passed, from its first to its last.

    The route of a win ends on the cell beyond the exit. `event` and `drift` say no more than the sentence does.
    """

    action: str
    text: str
    event: EventKind
    drift: Drift
    inventory: Json
    route: list[Cell]

    def told(self) -> Json:
        """Returns what the player learns of the step."""
        return {
            "action": self.action,
            "text": self.text,
            "event": self.event.name.lower(),
            "drift": self.drift.name.lower(),
            "inventory": self.inventory,
        }

    def revealed(self) -> Json:
        """Returns the step with its true route."""
        return self.told() | {"route": self.route}


def replay(session: Session, actions: Iterable[str]) -> list[Step]:
    """Takes the actions in a new session, as far as a win."""
    steps = []
    for action in actions:
        route = [session.cell]
        reply = session.step(action)
        event, drift = EVENTS[sentence_number(reply["text"])]
        direction = ALL_ACTIONS.index(action) % len(MOVES)
        if event in (EventKind.WIN, EventKind.PIT) or (drift and event not in (EventKind.WALL, EventKind.MONOLITH)):
            route.append(_beyond(route[-1], direction))
        for _ in range(_cells_carried(drift)):
            route.append(_beyond(route[-1], session.maze.tiles[route[-1]] - Tile.RIVER))
        if not session.won and route[-1] != session.cell:
            route.append(session.cell)
        steps.append(Step(action, reply["text"], event, drift, reply["inventory"], route))
        if session.won:
            break
    return steps


def board_of(maze: Maze) -> Json:
    """Returns the maze's `map` as text, and for each pit its row, its column and the number of its cycle."""
    text = render_map(on_shared_canvas(with_fields(maze)))
    lines = text.split("\n")
    tiles = np.asarray(maze.tiles)
    cells = np.argwhere(tiles >= Tile.PIT).tolist()
    # A map numbers each cycle from 1, and the tiles number on. So the difference tells the cycles apart.
    offsets = [int(tiles[row, column]) - ord(lines[2 * row + 1][4 * column + 2]) for row, column in cells]
    cycles = sorted(set(offsets))
    return {"map": text, "pits": [[*cell, cycles.index(offset)] for cell, offset in zip(cells, offsets, strict=True)]}


def _cells_carried(drift: Drift) -> int:
    return {Drift.NONE: 0, Drift.ONE_TO_MOUTH: 1}.get(drift, 2)


def _beyond(cell: Cell, direction: int) -> Cell:
    row, column = (cell + MOVES[direction]).tolist()
    return row, column
