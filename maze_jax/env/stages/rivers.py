"""Step 1 of the game's generator: rivers, as self-avoiding walks."""

import jax
import jax.numpy as jnp

from maze_jax.env.cells import MOVES, Tile
from maze_jax.env.maze import cell_grid, only
from maze_jax.env.stages.graph import choose
from maze_jax.env.stages.settings import SHORTEST_RIVER, StageSettings

_LAYOUT_TRIES = 30
_TRIES_PER_RIVER = 400
_SOURCE_DRAWS = 60


def lay_rivers(key: jax.Array, stage: StageSettings) -> jax.Array:
    """Returns the tiles [H, W] of a board that has only its rivers."""

    def too_dry(carry: tuple[jax.Array, jax.Array]) -> jax.Array:
        tries, tiles_HW = carry
        return (tries < _LAYOUT_TRIES) & (jnp.count_nonzero(tiles_HW) < stage.min_river_cells)

    def lay_again(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        tries, _ = carry
        return tries + 1, _lay_once(jax.random.fold_in(key, tries), stage)

    return jax.lax.while_loop(too_dry, lay_again, (jnp.int32(0), jnp.zeros(stage.canvas, jnp.int8)))[1]


def _lay_once(key: jax.Array, stage: StageSettings) -> jax.Array:
    area_key, river_key = jax.random.split(key)
    factor = jax.random.uniform(area_key, minval=1 - stage.scatter, maxval=1 + stage.scatter)
    area = jnp.maximum(SHORTEST_RIVER, stage.size.prod() * stage.density * factor)
    planned = jnp.maximum(1, jnp.round(area / stage.river_length))
    length = jnp.maximum(SHORTEST_RIVER, jnp.floor(area / planned))
    min_area = jnp.maximum(SHORTEST_RIVER, jnp.round(area * (1 - stage.scatter)))

    def needs_more(carry: tuple[jax.Array, jax.Array, jax.Array]) -> jax.Array:
        tries, rivers, tiles_HW = carry
        covered = jnp.count_nonzero(tiles_HW)
        enough = (covered >= jnp.floor(area)) | ((rivers >= planned) & (covered >= min_area))
        return ~enough & (tries < _TRIES_PER_RIVER * planned)

    def add_river(carry: tuple[jax.Array, jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array, jax.Array]:
        tries, rivers, tiles_HW = carry
        uniforms = jax.random.uniform(jax.random.fold_in(river_key, tries), (_SOURCE_DRAWS + 1 + tiles_HW.size,))
        source, has_source = _choose_source(uniforms[: _SOURCE_DRAWS + 1], stage, tiles_HW)
        grown_HW, cells = _grow(uniforms[_SOURCE_DRAWS + 1 :], stage, tiles_HW, source, length)
        kept = has_source & (cells >= SHORTEST_RIVER)
        return tries + 1, rivers + kept, jnp.where(kept, grown_HW, tiles_HW)

    dry = jnp.int32(0), jnp.int32(0), jnp.zeros(stage.canvas, jnp.int8)
    return jax.lax.while_loop(needs_more, add_river, dry)[2]


def _choose_source(uniforms: jax.Array, stage: StageSettings, tiles_HW: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns one of some uniform cells, preferring those far from other rivers; and whether any of them would do."""
    drawn = (uniforms[1:] * stage.size.prod()).astype(jnp.int32)
    rows, columns = drawn // stage.size[1], drawn % stage.size[1]
    grid_C2 = cell_grid(stage.canvas).reshape(-1, 2)
    apart = jnp.abs(rows[:, None] - grid_C2[:, 0]) + jnp.abs(columns[:, None] - grid_C2[:, 1])
    distance = jnp.where(tiles_HW.ravel() != 0, apart, sum(stage.canvas)).min(1)
    on_border = (rows == 0) | (columns == 0) | (rows == stage.size[0] - 1) | (columns == stage.size[1] - 1)
    allowed = (distance > 0) & (on_border | ~stage.boat)
    chosen = choose(uniforms[0], jnp.where(allowed, (1.0 + distance) ** stage.source_dist_power, 0))
    return jnp.stack([rows[chosen], columns[chosen]]), allowed.any()


def _grow(
    uniforms: jax.Array, stage: StageSettings, tiles_HW: jax.Array, source: jax.Array, length: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Returns the tiles with one more river, and its number of cells. Its last cell so far is always a mouth."""

    def is_taken(tiles_HW: jax.Array, cells: jax.Array) -> jax.Array:
        off_board = jnp.any((cells < 0) | (cells >= stage.size), -1)
        return off_board | (tiles_HW[cells[..., 0], cells[..., 1]] != 0)

    def can_grow(carry: tuple[jax.Array, ...]) -> jax.Array:
        tiles_HW, cells, mouth, _ = carry
        return (cells < length) & ~is_taken(tiles_HW, mouth + MOVES).all()

    def extend(carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        tiles_HW, cells, mouth, last_way = carry
        ahead_42 = mouth + MOVES
        touching_4 = is_taken(tiles_HW, ahead_42[:, None] + MOVES).sum(1)
        weights_4 = stage.adj_penalty**touching_4 * jnp.where(jnp.arange(4) == last_way, stage.straight_bias, 1)
        way = choose(uniforms[cells], jnp.where(is_taken(tiles_HW, ahead_42), 0, weights_4))
        tiles_HW = jnp.where(only(mouth, stage.canvas), (int(Tile.RIVER) + way).astype(jnp.int8), tiles_HW)
        tiles_HW = jnp.where(only(ahead_42[way], stage.canvas), int(Tile.MOUTH), tiles_HW)
        return tiles_HW, cells + 1, ahead_42[way], way

    spring_HW = jnp.where(only(source, stage.canvas), int(Tile.MOUTH), tiles_HW)
    first: tuple[jax.Array, ...] = spring_HW, jnp.int32(1), source, jnp.int32(-1)
    grown_HW, cells, _, _ = jax.lax.while_loop(can_grow, extend, first)
    return grown_HW, cells
