"""Step 3 of the game's generator: walls, in three passes over the edges in random order.

All three keep a wall if both moves that it blocks can still be made by a detour. Pass A takes edges between land cells
and detours over land; B takes the same edges and detours by river too; C takes edges between land and river.
Shapes: E edges between neighbouring cells of the canvas.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.env.cells import OPPOSITE, Action
from maze_jax.env.stages.graph import Canvas, cells_beyond, has_no_trap, plain_moves, reaches
from maze_jax.env.stages.settings import StageSettings

_PASS_A, _PASS_B, _PASS_C = range(3)
_WALLS_PER_TRAP_CHECK = 10
_ROUNDING = 1e-3  # A target that is met exactly, such as 1.6 = 2 * 16 / 20, must count as met in float32 too.


class _Progress(NamedTuple):
    """How far a pass has come. `passed` counts walls that had their detours, and `built` those that were kept."""

    moves_C4: jax.Array
    tried: jax.Array
    passed: jax.Array
    built: jax.Array


def build_walls(
    key: jax.Array, stage: StageSettings, inner_C4: jax.Array, river_C: jax.Array, ends_C: jax.Array, start: jax.Array
) -> jax.Array:
    """Returns which sides [C, 4] stay open, of the inner sides of a board with rivers."""
    canvas = stage.canvas
    beyond_C4 = cells_beyond(canvas)
    edges_E2 = _edges(canvas)
    over_land_C4 = ~river_C[:, None] & ~river_C[beyond_C4]
    bank_C4 = river_C[:, None] != river_C[beyond_C4]
    river_cells = river_C.sum()
    max_open = jnp.floor(stage.mean_degree * (stage.size.prod() - river_cells) / 2 + _ROUNDING)
    bank_walls = jnp.ceil(stage.river_walls * river_cells - _ROUNDING)

    # The game redoes pass A until no-trap holds, and else skips B and C. But A leaves every piece of land connected
    # and every bank open, so it cannot change whether no-trap holds: one check and one pass do the same.
    no_trap = has_no_trap(plain_moves(inner_C4, ends_C, canvas), start, canvas)
    enabled_3 = jnp.stack([True, no_trap & stage.detours_by_river, no_trap])
    priority_3E = jax.random.bits(key, (3, len(edges_E2))) >> 1

    def run_pass(number: jax.Array, open_C4: jax.Array) -> jax.Array:
        usable_C4 = open_C4 & (over_land_C4 | (number != _PASS_A))
        candidate_E = (open_C4 & jnp.where(number == _PASS_C, bank_C4, over_land_C4)).ravel()[edges_E2[:, 0]]
        candidates = candidate_E.sum()
        wanted = jnp.where(number == _PASS_C, bank_walls, candidates - max_open) * enabled_3[number]
        order_E2 = jnp.asarray(edges_E2)[jnp.argsort(jnp.where(candidate_E, priority_3E[number], np.uint32(2**31)))]
        moves_C4 = plain_moves(usable_C4, ends_C, canvas)
        progress = jax.lax.while_loop(
            lambda progress: (progress.tried < candidates) & (progress.built < wanted),
            lambda progress: _try_wall(progress, order_E2[progress.tried], start, number != _PASS_A, canvas),
            _Progress(moves_C4, jnp.int32(0), jnp.int32(0), jnp.int32(0)),
        )
        return open_C4 & (progress.moves_C4 == moves_C4)

    return jax.lax.fori_loop(_PASS_A, _PASS_C + 1, run_pass, inner_C4)


def _try_wall(
    progress: _Progress, sides_2: jax.Array, start: jax.Array, checks_traps: jax.Array, canvas: Canvas
) -> _Progress:
    moves_C4 = progress.moves_C4
    sides_C4 = jnp.arange(moves_C4.size).reshape(-1, 4)
    walled_C4 = jnp.where((sides_C4 == sides_2[0]) | (sides_C4 == sides_2[1]), sides_C4 // 4, moves_C4)
    there, back = (reaches(walled_C4, side // 4, moves_C4.ravel()[side], canvas) for side in sides_2)
    passes = there & back
    passed = progress.passed + passes
    is_checked = checks_traps & passes & (passed % _WALLS_PER_TRAP_CHECK == 0)
    kept = jax.lax.cond(is_checked, lambda: has_no_trap(walled_C4, start, canvas), lambda: passes)
    return _Progress(jnp.where(kept, walled_C4, moves_C4), progress.tried + 1, passed, progress.built + kept)


def _edges(canvas: Canvas) -> np.ndarray:
    """Returns each edge's two sides [E, 2], a side being numbered 4 * cell + action."""
    edges = []
    for cell, beyond_4 in enumerate(cells_beyond(canvas)):
        for way in (Action.DOWN, Action.RIGHT):
            if beyond_4[way] != cell:
                edges.append((4 * cell + way, 4 * beyond_4[way] + OPPOSITE[way]))
    return np.array(edges, np.int32)
