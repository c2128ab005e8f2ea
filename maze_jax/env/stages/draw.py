"""One run of the game's generator, whose maze may be of any split and impossible to win."""

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.env.cells import MAX_PITS, Side, Tile
from maze_jax.env.maze import Gear, Maze, neighbours, on_board
from maze_jax.env.stages import placement
from maze_jax.env.stages.graph import cells_beyond, choose, downstream, plain_moves
from maze_jax.env.stages.rivers import lay_rivers
from maze_jax.env.stages.settings import StageSettings
from maze_jax.env.stages.walls import build_walls
from maze_jax.env.stages.winnable import can_be_won

_OBJECT_TILES = np.array([Tile.KEY, Tile.CHEST, Tile.EXIT_KEY], np.int8)


@jax.jit
def draw_maze(key: jax.Array, stage: StageSettings) -> tuple[Maze, jax.Array]:
    """Returns a maze with all three kinds of gear as fields, and whether it can be won."""
    canvas = stage.canvas
    board_HW = on_board(stage.size, canvas)
    board_C = board_HW.ravel()
    cells_C = jnp.arange(board_C.size)
    inner_C4 = board_C[:, None] & neighbours(board_HW, False).reshape(-1, 4)
    river_key, wall_key, walk_key, object_key, other_key = jax.random.split(key, 5)
    uniforms = jax.random.uniform(other_key, (4 + board_C.size,))
    start_uniform = uniforms[0]
    pack_uniform = uniforms[1]
    exit_uniforms_2 = uniforms[2:4]
    pit_uniforms_C = uniforms[4:]

    # Rivers and walls come first. A current carries a player two cells.
    tiles_C = lay_rivers(river_key, stage).ravel()
    next_C = downstream(tiles_C, canvas)
    drift_C = next_C[next_C]
    land_C = board_C & (tiles_C == 0)
    start = choose(start_uniform, land_C)
    open_C4 = build_walls(wall_key, stage, inner_C4, tiles_C != 0, drift_C, start)

    pits = placement.dig_pits(pit_uniforms_C, stage, land_C & (cells_C != start) & open_C4.any(1))
    tiles_C = placement.pit_tiles(pits, tiles_C)
    fall_C = jnp.where(tiles_C >= int(Tile.PIT), pits.targets[(tiles_C - int(Tile.PIT)) % MAX_PITS], cells_C)
    ends_C = fall_C[drift_C]
    moves_C4 = plain_moves(open_C4, ends_C, canvas)

    # Objects and the exit go where a random walk rarely comes.
    visits_2C = placement.count_visits(walk_key, stage, moves_C4, start)
    free_C = board_C & (tiles_C == 0) & (cells_C != start)
    objects_4, has_room = placement.place_objects(object_key, stage, moves_C4, visits_2C[0], free_C, start)
    object_C4 = cells_C[:, None] == objects_4
    outer_C4 = board_C[:, None] & ~inner_C4
    exit_C4 = placement.place_exit(exit_uniforms_2, stage, outer_C4, tiles_C, visits_2C[1], object_C4.any(1), start)
    free_C &= ~object_C4.any(1) & ~exit_C4.any(1)
    seal = placement.seal_object(pack_uniform, stage, open_C4, ends_C, object_C4[:, :3].any(1), free_C, start)

    # Grenades count only as a way through the seal, for which the pack always holds enough.
    beyond_C4 = cells_beyond(canvas)
    bumped_C4 = jnp.where(exit_C4, cells_C[:, None], drift_C[:, None])
    real_moves = []
    for passable_C4 in (seal.open_C4, open_C4):
        real_moves.append(jnp.where(passable_C4, ends_C[beyond_C4], bumped_C4))
        real_moves.append(plain_moves(passable_C4, fall_C, canvas))
    things_5 = jnp.append(objects_4, seal.pack)
    winnable = can_be_won(jnp.stack(real_moves), things_5, start, jnp.argmax(exit_C4.any(1)), canvas)

    sides_C4 = jnp.select([exit_C4, seal.open_C4, inner_C4], [int(Side.EXIT), int(Side.OPEN), int(Side.WALL)])
    tiles_C += jnp.sum(object_C4[:, :3] * _OBJECT_TILES, 1, dtype=jnp.int8)
    # Row k + 1 is where pit k leads, and spare rows repeat the first pit.
    targets_9 = jnp.where(pits.cells >= 0, pits.targets, jnp.maximum(pits.cells[0], 0))
    maze = Maze(
        sides=sides_C4.reshape(*canvas, 4).astype(jnp.int8),
        tiles=tiles_C.reshape(canvas),
        size=stage.size,
        start=_row_and_column(start, canvas),
        pits=_row_and_column(jnp.roll(targets_9, 1), canvas).astype(jnp.int16),
        boat=Gear(stage.boat, _row_and_column(objects_4[3], canvas), jnp.int32(0)),
        grenades=Gear(stage.grenades, _row_and_column(seal.pack, canvas), seal.grenades),
        flashlight=Gear(stage.flashlight, jnp.full(2, placement.NOWHERE, jnp.int32), stage.charges),
        budget=stage.budget,
    )
    return maze, has_room & winnable


def _row_and_column(cell: jax.Array, canvas: tuple[int, int]) -> jax.Array:
    return jnp.where(cell[..., None] < 0, placement.NOWHERE, jnp.stack([cell // canvas[1], cell % canvas[1]], -1))
