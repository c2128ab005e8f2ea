"""How much each game counts in a mean: each different maze counts once, and one that nobody can win does not."""

import collections
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.env.arguments import in_32_bits
from maze_jax.env.maze import Maze, cell_grid, with_fields
from maze_jax.env.paths import until_settled
from maze_jax.env.rules import State, initial_state, step
from maze_jax.game.mazes import mazes_digest
from maze_jax.game.session import on_shared_canvas

_FLAGS = 5  # The key, the treasure, the exit key, the boat and the pack.


def shares_of_mazes(mazes: Sequence[Maze]) -> np.ndarray:
    """Returns for each maze 1 over the number of times that it is listed."""
    digests = [mazes_digest([maze]) for maze in mazes]
    times = collections.Counter(digests)
    return np.array([1 / times[digest] for digest in digests])


def may_be_won(maze: Maze) -> bool:
    """Whether any walk wins, however long. Grenades are taken to open every wall, so no winnable maze is missed."""
    return bool(_may_be_won(on_shared_canvas(with_fields(maze))))


@in_32_bits
@jax.jit
def _may_be_won(maze: Maze) -> jax.Array:
    first = initial_state(maze)
    positions = jnp.asarray(cell_grid(maze.canvas)).reshape(-1, 2)

    def number_of(state: State) -> jax.Array:
        assert state.kit is not None
        flags = jnp.array(
            [state.has_key, state.has_treasure, state.has_exit_key, state.kit.has_boat, state.kit.found_pack]
        )
        cell = state.position[0] * maze.canvas[1] + state.position[1]
        return cell << _FLAGS | jnp.sum(flags << jnp.arange(_FLAGS))

    def follow(number: jax.Array, action: jax.Array) -> tuple[jax.Array, jax.Array]:
        assert first.kit is not None
        key, treasure, exit_key, boat, pack = number >> jnp.arange(_FLAGS) & 1 == 1
        kit = first.kit.replace(has_boat=boat, found_pack=pack)
        state = State(positions[number >> _FLAGS], key, treasure, exit_key, first.won, kit)
        # A holder of grenades may go through a wall, or still bump into it and be carried off.
        blown_2K = jnp.stack([kit.blown, jnp.where(pack, ~kit.blown, kit.blown)])
        after = jax.vmap(lambda blown: step(maze, state.replace(kit=kit.replace(blown=blown)), action)[0])(blown_2K)
        return jax.vmap(number_of)(after), after.won.any()

    numbers_S = jnp.arange(len(positions) << _FLAGS)
    after_S42, wins_S4 = jax.vmap(jax.vmap(follow, (None, 0)), (0, None))(numbers_S, jnp.arange(4))
    return until_settled(lambda hope_S: hope_S | hope_S[after_S42].any((1, 2)), wins_S4.any(1))[number_of(first)]
