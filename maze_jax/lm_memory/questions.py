"""The questions about where a walk ends: their kinds, their text and their true answers."""

from typing import NamedTuple, get_args

import jax.numpy as jnp

from maze_jax.config.lm_memory import Kind
from maze_jax.env.cells import ACTION_WORDS, MOVES, Side, Tile
from maze_jax.lm_memory.wordings import Wordings
from maze_jax.text.sentences import position_text
from maze_jax.trees import Array
from maze_jax.world.data.walks import Walk

SIGHTS = ("wall", "exit", "pit", "river", "floor")
BLOCKS = tuple(sight in ("wall", "exit") for sight in SIGHTS)
KINDS: tuple[Kind, ...] = get_args(Kind)
WHERE = "Where am I?"
DECLINED = "I cannot say"
_SIDES = ("above me", "below me", "to my left", "to my right")
_COMPASS = ("north", "south", "west", "east")


class Facts(NamedTuple):
    """The last cell, which after a win is off the board, and on each side of it the index of one of `SIGHTS`."""

    position: Array
    sights_4: Array


class Question(NamedTuple):
    kind: Kind
    wording: str
    direction: int = 0

    @property
    def text(self) -> str:
        direction = self.direction
        return self.wording.format(side=_SIDES[direction], way=ACTION_WORDS[direction], compass=_COMPASS[direction])

    def answer(self, facts: Facts, *, tagged: bool) -> str:
        if self.kind == "where":
            tags = position_text(facts.position.tolist())
            return tags if tagged else tags.removeprefix("<POS>").removesuffix("</POS>")
        if self.kind == "other":
            return DECLINED
        sight = facts.sights_4[self.direction]
        if self.kind == "beside":
            return SIGHTS[sight]
        return "yes" if BLOCKS[sight] == (self.kind == "blocked") else "no"


def numbered(kind: Kind, wordings: Wordings, number: int) -> Question:
    """Returns the question with this number. The directions and the wordings take turns."""
    wording, direction = divmod(number, len(MOVES))
    return Question(kind, wordings[kind][wording % len(wordings[kind])], direction)


def facts_of(walk: Walk) -> Facts:
    """Returns the facts at a walk's end.

    Objects count as floor, and the exit as shut: a frame need not know what the player has picked up.
    """
    maze = walk.maze
    cell = jnp.clip(walk.position, 0, maze.size - 1)
    sides = maze.sides[*cell]
    tiles = maze.tiles[*jnp.clip(cell + MOVES, 0, maze.size - 1).T]
    is_seen = [sides <= Side.WALL, sides == Side.EXIT, tiles >= Tile.PIT, tiles >= Tile.MOUTH, jnp.ones(4, bool)]
    return Facts(walk.position, jnp.argmax(jnp.stack(is_seen), 0))
