"""Steps 4 to 7 of the game's generator: pits, objects, the exit and the grenades. Cells are numbered row by row."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.env.cells import MAX_PITS, Tile, is_arrow
from maze_jax.env.stages.graph import cells_beyond, choose, downstream, plain_moves, reachable, read
from maze_jax.env.stages.settings import StageSettings

NOWHERE = -1
_BURN_IN_PER_CELL = 20
_COUNTED_PER_CELL = 400
_ACTIONS_PER_WORD = 16
_PENALTY_WALKS = 20
_PENALTY_WEIGHT = 100.0


class Pits(NamedTuple):
    """The cell of each pit [9], or NOWHERE, and the cell that it leads to."""

    cells: jax.Array
    targets: jax.Array


class Seal(NamedTuple):
    """The sides that stay open once an object is walled in, and the cell and count of the pack of grenades."""

    open_C4: jax.Array
    pack: jax.Array
    grenades: jax.Array


def dig_pits(uniforms_C: jax.Array, stage: StageSettings, allowed_C: jax.Array) -> Pits:
    """Returns as many whole cycles as the stage asks for and the allowed cells hold."""
    cells = jnp.argsort(jnp.where(allowed_C, uniforms_C, 2))[:MAX_PITS]
    numbers = jnp.arange(MAX_PITS)
    count = jnp.minimum(stage.cycles, allowed_C.sum() // stage.cycle_len) * stage.cycle_len
    following = numbers - numbers % stage.cycle_len + (numbers + 1) % stage.cycle_len
    return Pits(jnp.where(numbers < count, cells, NOWHERE), cells[following])


def count_visits(key: jax.Array, stage: StageSettings, moves_C4: jax.Array, start: jax.Array) -> jax.Array:
    """Returns how often each of two long random walks from the start stands on each cell, as [2, C]."""
    cells = len(moves_C4)
    burn_in = _BURN_IN_PER_CELL * stage.size.prod()
    steps = burn_in + _COUNTED_PER_CELL * stage.size.prod()
    words = -(-(_BURN_IN_PER_CELL + _COUNTED_PER_CELL) * cells // _ACTIONS_PER_WORD)
    moves = moves_C4.ravel()

    def walk(bits: jax.Array) -> jax.Array:
        def advance(step: jax.Array, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            cell, visits_C = carry
            # Each word of random bits holds sixteen actions of two bits.
            word = read(bits, step >> 4)
            action = (word >> (2 * (step & 15))) & 3
            visits = read(visits_C, cell) + (step >= burn_in)
            visits_C = jax.lax.dynamic_update_index_in_dim(visits_C, visits, cell, 0, allow_negative_indices=False)
            return read(moves, 4 * cell + action), visits_C

        return jax.lax.fori_loop(0, steps, advance, (start, jnp.zeros(cells, jnp.int32)))[1]

    return jax.lax.map(walk, jax.random.bits(key, (2, words)).astype(jnp.int32))


def place_objects(
    key: jax.Array, stage: StageSettings, moves_C4: jax.Array, visits_C: jax.Array, free_C: jax.Array, start: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Returns the cells [4] of the key, the chest, the exit key and the boat, or NOWHERE; and whether all had room."""
    cells_C = jnp.arange(len(moves_C4))
    wanted_4 = jnp.stack([True, True, stage.exit_key, stage.boat])
    free_C &= cells_C != 0  # The game's exit lies there until the objects are placed.
    # For each object: the actions of its short walks, and a last row for the choice between two cells.
    actions = (jax.random.bits(key, (4, sum(stage.canvas) + 1, _PENALTY_WALKS)) & 3).astype(jnp.int32)

    def place(carry: tuple[jax.Array, ...], inputs: tuple[jax.Array, jax.Array]) -> tuple[tuple, jax.Array]:
        free_C, penalty_C, anchor = carry
        wanted, actions = inputs
        penalty_C += wanted * _penalty(actions[:-1], stage, moves_C4, anchor)
        visited_C = free_C & (visits_C > 0)
        candidate_C = jnp.where(visited_C.any(), visited_C, free_C)
        score_C = jnp.where(candidate_C, jnp.maximum(visits_C, 1) * (1 + _PENALTY_WEIGHT * penalty_C), jnp.inf)
        lowest = jnp.argmin(score_C)
        second = jnp.argmin(jnp.where(cells_C == lowest, jnp.inf, score_C))
        cell = jnp.where((actions[-1, 0] < 2) & (candidate_C.sum() > 1), second, lowest)
        cell = jnp.where(wanted, cell, NOWHERE)
        return (free_C & (cells_C != cell), penalty_C, jnp.where(wanted, cell, anchor)), cell

    objects_4 = jax.lax.scan(place, (free_C, jnp.zeros(len(cells_C)), start), (wanted_4, actions))[1]
    return objects_4, free_C.sum() >= wanted_4.sum()


def _penalty(actions_TN: jax.Array, stage: StageSettings, moves_C4: jax.Array, anchor: jax.Array) -> jax.Array:
    """Returns each cell's sum over N short walks of 1/t, t being the step after which a walk first stands there."""

    def advance(cells_N: jax.Array, actions_N: jax.Array) -> tuple[jax.Array, jax.Array]:
        cells_N = moves_C4.ravel()[4 * cells_N + actions_N]
        return cells_N, cells_N

    cells_TN = jax.lax.scan(advance, jnp.full(_PENALTY_WALKS, anchor), actions_TN)[1]
    steps_T = np.arange(1, len(actions_TN) + 1)
    worth_T = jnp.where(steps_T <= stage.size.sum(), 1 / steps_T, 0)
    return jnp.where(cells_TN[..., None] == jnp.arange(len(moves_C4)), worth_T[:, None, None], 0).max(0).sum(0)


def place_exit(
    uniforms_2: jax.Array,
    stage: StageSettings,
    outer_C4: jax.Array,
    tiles_C: jax.Array,
    visits_C: jax.Array,
    objects_C: jax.Array,
    start: jax.Array,
) -> jax.Array:
    """Returns a mask [C, 4] of the one outer side that is the exit."""
    cells_C = jnp.arange(len(tiles_C))
    beyond_C4 = cells_beyond(stage.canvas)
    flows_in_C4 = (downstream(tiles_C, stage.canvas)[beyond_C4] == cells_C[:, None]) & (beyond_C4 != cells_C[:, None])
    source_C = is_arrow(tiles_C) & ~flows_in_C4.any(1)
    after_source_C = (flows_in_C4 & source_C[beyond_C4]).any(1)
    excluded_C = (cells_C == start) | objects_C | objects_C[beyond_C4].any(1) | source_C | after_source_C
    left_C = outer_C4.any(1) & ~excluded_C
    # The exit goes to the least visited cell, and to an unvisited one only if there is no other.
    rank_C = jnp.where(left_C, jnp.where(visits_C > 0, visits_C, 2**29), 2**30)
    cell = choose(uniforms_2[0], left_C & (rank_C == rank_C.min()))  # Cell 0 if none is left, as in the game.
    way = choose(uniforms_2[1], outer_C4[cell])

    # With a boat, the exit lies at a river's source, where the current would carry anyone else away.
    by_boat = stage.boat & source_C.any()
    cell = jnp.where(by_boat, jnp.argmax(source_C), cell)
    way = jnp.where(by_boat, jnp.argmax(outer_C4[cell]), way)
    return (cells_C[:, None] == cell) & (jnp.arange(4) == way)


def seal_object(
    uniform: jax.Array,
    stage: StageSettings,
    open_C4: jax.Array,
    ends_C: jax.Array,
    needed_C: jax.Array,
    free_C: jax.Array,
    start: jax.Array,
) -> Seal:
    """Walls in one of the needed objects, and lays the pack on a free cell that can still be reached."""
    cell = jnp.argmin(jnp.where(needed_C, open_C4.sum(1), 5))
    walls = open_C4[cell].sum()
    is_sealed = stage.grenades & (walls > 0) & (walls <= stage.max_walls_to_add)
    around_C4 = (jnp.arange(len(open_C4))[:, None] == cell) | (cells_beyond(stage.canvas) == cell)
    open_C4 &= ~(is_sealed & around_C4)
    free_C &= reachable(plain_moves(open_C4, ends_C, stage.canvas), start, stage.canvas)
    has_pack = is_sealed & free_C.any()
    pack = jnp.where(has_pack, choose(uniform, free_C), NOWHERE)
    return Seal(open_C4, pack, jnp.where(has_pack, walls + stage.extra_grenades, 0))


def pit_tiles(pits: Pits, tiles_C: jax.Array) -> jax.Array:
    """Returns the tiles with the pits on them."""
    is_pit_C9 = jnp.arange(len(tiles_C))[:, None] == pits.cells
    return jnp.where(is_pit_C9.any(1), int(Tile.PIT) + jnp.argmax(is_pit_C9, 1).astype(jnp.int8), tiles_C)
