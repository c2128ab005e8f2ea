"""Whether any walk wins a maze. A maze that nobody can win says nothing about a player."""

import jax
import jax.numpy as jnp

from maze_jax.env.arguments import in_32_bits
from maze_jax.env.maze import OPTIONAL_FIELDS, Maze, cell_grid, may_use, with_fields
from maze_jax.env.paths import until_settled
from maze_jax.env.rules import State, initial_state, step
from maze_jax.env.winning import can_win
from maze_jax.game.session import on_shared_canvas

# A state's number is its cell's index, followed by a bit each for the key, treasure, exit key, boat and pack.
_FLAG_BITS = 5

_can_win = in_32_bits(jax.jit(can_win))


def may_be_won(maze: Maze) -> bool:
    """Returns whether any walk wins, however long. Grenades are taken to open every wall, so no win is missed."""
    maze = on_shared_canvas(maze)
    if may_use(maze.boat) or may_use(maze.grenades):
        return bool(_may_win_with_gear(with_fields(maze)))
    return bool(_can_win(maze.replace(**dict.fromkeys(OPTIONAL_FIELDS))))


@in_32_bits
@jax.jit
def _may_win_with_gear(maze: Maze) -> jax.Array:
    first = initial_state(maze)
    positions = jnp.asarray(cell_grid(maze.canvas)).reshape(-1, 2)

    def number_of(state: State) -> jax.Array:
        assert state.kit is not None
        flags = jnp.array(
            [state.has_key, state.has_treasure, state.has_exit_key, state.kit.has_boat, state.kit.found_pack]
        )
        cell = state.position[0] * maze.canvas[1] + state.position[1]
        return (cell << _FLAG_BITS) | jnp.sum(flags << jnp.arange(_FLAG_BITS))

    def follow(number: jax.Array, action: jax.Array) -> tuple[jax.Array, jax.Array]:
        assert first.kit is not None
        key, treasure, exit_key, boat, pack = ((number >> jnp.arange(_FLAG_BITS)) & 1) == 1
        kit = first.kit.replace(has_boat=boat, found_pack=pack)
        state = State(positions[number >> _FLAG_BITS], key, treasure, exit_key, first.won, kit)
        # A holder of grenades may go through a wall, or still bump into it and be carried off.
        blown_2K = jnp.stack([kit.blown, jnp.where(pack, ~kit.blown, kit.blown)])
        after = jax.vmap(lambda blown: step(maze, state.replace(kit=kit.replace(blown=blown)), action)[0])(blown_2K)
        return jax.vmap(number_of)(after), after.won.any()

    numbers_S = jnp.arange(len(positions) << _FLAG_BITS)
    after_S42, wins_S4 = jax.vmap(jax.vmap(follow, (None, 0)), (0, None))(numbers_S, jnp.arange(4))
    return until_settled(lambda hope_S: hope_S | hope_S[after_S42].any((1, 2)), wins_S4.any(1))[number_of(first)]
