"""The questions about where a walk ends: their wordings, and their true answers."""

from typing import NamedTuple

import jax.numpy as jnp

from maze_jax.config.lm_memory import Kind
from maze_jax.env.cells import ACTION_WORDS, MOVES, Side, Tile
from maze_jax.text.sentences import position_text
from maze_jax.trees import Array
from maze_jax.world.data.walks import Walk

SIGHTS = ("wall", "exit", "pit", "river", "floor")
BLOCKS = tuple(sight in ("wall", "exit") for sight in SIGHTS)
_SIDES = ("above me", "below me", "to my left", "to my right")

SEEN: dict[Kind, tuple[str, ...]] = {
    "where": (
        "Where am I?",
        "Where am I now?",
        "What is my position?",
        "Which cell am I in?",
        "Give my coordinates.",
        "Where did I end up?",
        "Tell me my location.",
        "What square did I reach?",
    ),
    "beside": (
        "What is {side}?",
        "What lies {side}?",
        "What do I see {side}?",
        "Tell me what is {side}.",
        "Name the thing {side}.",
        "If I look {way}, what is there?",
        "Looking {way}, what do I see?",
        "What is one step {way}?",
    ),
    "blocked": (
        "Would moving {way} be blocked?",
        "Is the way {way} blocked?",
        "Am I blocked if I go {way}?",
        "Would a step {way} fail?",
        "Is something stopping me going {way}?",
        "Is the path {side} closed?",
        "If I move {way}, will I be stopped?",
        "Is there a barrier {side}?",
    ),
}
# Neither training nor validation asks these.
UNSEEN: dict[Kind, tuple[str, ...]] = {
    "where": (
        "Where do I stand?",
        "State my current cell.",
        "At which row and column am I?",
        "Where have those moves left me?",
    ),
    "beside": (
        "What can be found {side}?",
        "Describe what sits {side}.",
        "I glance {way}. What is it?",
        "What would I find just {side}?",
    ),
    "blocked": (
        "Is heading {way} impossible?",
        "Will anything block a move {way}?",
        "Would I be stopped walking {way}?",
        "Is my route {side} shut?",
    ),
}
KINDS = tuple(SEEN)
WHERE = SEEN["where"][0]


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
        return self.wording.format(side=_SIDES[self.direction], way=ACTION_WORDS[self.direction])

    def answer(self, facts: Facts, *, tagged: bool) -> str:
        if self.kind == "where":
            tags = position_text(facts.position.tolist())
            return tags if tagged else tags.removeprefix("<POS>").removesuffix("</POS>")
        sight = facts.sights_4[self.direction]
        if self.kind == "beside":
            return SIGHTS[sight]
        return "yes" if BLOCKS[sight] else "no"


def numbered(kind: Kind, wordings: dict[Kind, tuple[str, ...]], number: int) -> Question:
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
