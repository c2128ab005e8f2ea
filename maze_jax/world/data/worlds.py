"""What every family has that must be opened before it is used: a pool, a user's generator, or the game's stages."""

import dataclasses

import jax

from maze_jax.config.families import Family
from maze_jax.env.maze import Maze
from maze_jax.env.splits import Split


@dataclasses.dataclass(frozen=True, kw_only=True)
class OwnFamily(Family):
    """An opened family, whose size is that of its largest board.

    Attributes:
        digest: changes if its mazes do.
        doubt: says which of its maps would be read back as another maze, or not at all. Empty if none would.
    """

    digest: str
    doubt: str

    def draw(self, key: jax.Array, split: Split | jax.Array) -> Maze:
        """A maze of a split that `check_split` lets through."""
        raise NotImplementedError

    def check_split(self, split: Split) -> None:
        """Refuses a split of which it has too few mazes."""
