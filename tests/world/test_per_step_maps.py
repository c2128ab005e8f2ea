"""The map of a `per_step` record determines what lies under the player."""

import jax
import numpy as np
import pytest

import maze_jax
from maze_jax.config.families import Family
from maze_jax.env.splits import Split
from maze_jax.text.hidden_tiles import onward_arrows
from maze_jax.trees import take
from maze_jax.world.data.stream import Stream, _in_doubt_under_player
from maze_jax.world.data.walks import map_texts


def board(*rows):
    lines = ["+---+---+---+---+", *(f"| {'   '.join(row)} |\n+   +   +   +   +" for row in rows)]
    return "\n".join(lines).removesuffix("+   +   +   +   +") + "+---+---+---+---+"


@pytest.mark.parametrize(
    ("rows", "doubtful"),
    [
        ((">m>m", "S   "), [[0, 1]]),  # The first mouth could be an arrow into the second river.
        (("vmS ", ">^  "), [[0, 0], [1, 0]]),  # Beside its own source, a mouth is plain: an arrow would loop.
        ((">m<S", "    "), [[0, 0], [0, 2]]),  # Either arrow alone keeps the mouth fed.
    ],
)
def test_the_cells_that_the_player_would_leave_in_doubt(rows, doubtful):
    maze = maze_jax.parse_map(board(*rows))
    assert np.argwhere(jax.jit(_in_doubt_under_player)(maze)).tolist() == doubtful


@pytest.mark.slow
def test_every_generated_map_has_one_reading_which_is_the_true_one():
    walks = Stream((Family.parse("5x5-varied-1step"),), "per_step").first(1024, 0, Split.TRAIN)
    hidden = walks.maze.tiles[np.arange(1024), *walks.maze.start.T]
    on_rivers = take(walks, np.flatnonzero(hidden >= maze_jax.env.Tile.MOUTH))
    assert len(on_rivers.length) > 100
    for text, tiles, row in zip(map_texts(on_rivers), on_rivers.maze.tiles, range(1024), strict=False):
        assert not onward_arrows(take(on_rivers.maze, row)), text
        read = maze_jax.parse_map(text)
        assert read.tiles[*read.start] == tiles[*read.start], text


def test_only_sets_with_several_rivers_have_the_second_version():
    cases = [("5x5-varied", "per_step"), ("3x4-rivers", "per_step"), ("5x5-varied", "seq")]
    assert [Stream((Family.parse(name),), task).version for name, task in cases] == [2, 1, 1]
