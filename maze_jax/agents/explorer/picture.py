"""A game of the explorer's, beside what it believed. This reads its predictions for people, and has no part in play."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import jax
import numpy as np

from maze_jax.agents.explorer import grid
from maze_jax.agents.explorer.player import Explorer
from maze_jax.env.cells import ALL_ACTIONS, MOVES
from maze_jax.env.maze import Maze
from maze_jax.env.rules import EventKind
from maze_jax.game.protocol import start_message
from maze_jax.game.session import Session
from maze_jax.reporting.scene import Scene
from maze_jax.text.sentences import EVENTS
from maze_jax.trees import stack, take

if TYPE_CHECKING:
    from maze_jax.reporting.film import Film

_KIND_OF_SENTENCE = np.array([kind for kind, _ in EVENTS])
_SHUT = (EventKind.WALL, EventKind.MONOLITH)
_SYMBOLS = {
    "~": (EventKind.RIVER_SOURCE, EventKind.RIVER, EventKind.MOUTH),
    "O": (EventKind.PIT,),
    "K": (EventKind.KEY,),
    "T": (EventKind.CHEST_LOCKED, EventKind.CHEST_OPENED),
    "E": (EventKind.EXIT_KEY,),
    "B": (EventKind.BOAT,),
    "G": (EventKind.GRENADES,),
}


class BelievedMap(NamedTuple):
    """The map that the likeliest hypothesis implies, on a board of H by W cells.

    Attributes:
        shut: [H, W, 4], the probability that a move is blocked.
        symbols: [H, W], what more likely than not lies in a cell, or a space.
        position: [H, W], the probability of the player's cell, over all hypotheses.
    """

    shut: np.ndarray
    symbols: np.ndarray
    position: np.ndarray


def believed_map(explorer: Explorer) -> BelievedMap:
    """Reads the map from the sentences that the network expects for each move."""
    side = explorer.network.side
    rows, columns = explorer.context.size.tolist()
    table = explorer.network.table(take(explorer.belief.memory, 0), explorer.context, np.arange(4, dtype=np.int32))
    sentences = np.asarray(jax.nn.softmax(table.sentence)).reshape(side, side, 4, -1)[:rows, :columns]
    shut = sentences @ np.isin(_KIND_OF_SENTENCE, _SHUT)

    # What lies in a cell is told on the ways into it.
    told = np.zeros((rows + 2, columns + 2, sentences.shape[-1]))
    for direction, (down, right) in enumerate(MOVES.tolist()):
        told[1 + down : 1 + down + rows, 1 + right : 1 + right + columns] += sentences[:, :, direction]
    told = told[1:-1, 1:-1] * ~np.isin(_KIND_OF_SENTENCE, _SHUT)
    symbols = np.full((rows, columns), " ")
    for symbol, kinds in _SYMBOLS.items():
        symbols[told @ np.isin(_KIND_OF_SENTENCE, kinds) > np.maximum(told.sum(-1), 1) / 2] = symbol

    position = np.bincount(explorer.belief.cell, explorer.belief.probability, len(grid.coordinates(side)))
    return BelievedMap(shut, symbols, position.reshape(side, side)[:rows, :columns])


def explorer_scene(explorer: Explorer, maze: Maze, actions: Sequence[str]) -> "ExplorerScene":
    """Hears a game from its start, and returns it with the belief after each action."""
    session = Session(maze)
    explorer.begin(start_message(session.opening()))
    maps = [believed_map(explorer)]
    for word in actions:
        explorer.hear(word, session.step(word))
        maps.append(believed_map(explorer))
    walk = Scene.of(maze, [ALL_ACTIONS.index(word) for word in actions])
    believed = stack(maps)
    fields = {name: getattr(walk, name) for name in Scene.__struct_fields__}
    fields["beliefs"] = believed.position
    fields["ending"] = f"Won in {len(actions)} steps" if session.won else ""
    return ExplorerScene(**fields, believed=believed)


class ExplorerScene(Scene, frozen=True, kw_only=True):
    """A game, with the explorer's believed map at the start and after each action."""

    NOT_IN_JSON: ClassVar[tuple[str, ...]] = (*Scene.NOT_IN_JSON, "believed")

    believed: BelievedMap

    def _film(self) -> "Film":
        return dataclasses.replace(
            super()._film(), believed_walls=self.believed.shut, believed_symbols=self.believed.symbols
        )
