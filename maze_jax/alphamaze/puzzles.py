"""AlphaMaze's puzzles: depth-first mazes with an origin and a target, and the walks that a reply shows."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from maze_jax.env import bitboards
from maze_jax.env.cells import MAX_PITS, MOVES, OPPOSITE, Side, Tile
from maze_jax.env.maze import Maze, best_cell, neighbours, on_board, only
from maze_jax.env.paths import distances
from maze_jax.env.splits import Split, split_by_walls

WRONG_WALKS = 2
WRONG_MOVES = 3
_NO_PARENT = 4


class Route(struct.PyTreeNode):
    """`Action`s as int8 [T], of which the first `length` count."""

    moves: jax.Array
    length: jax.Array

    def cells(self, start: jax.Array) -> jax.Array:
        """Returns the start and the cell after each move, walls aside: [T + 1, 2]. Padding stays on the last cell."""
        steps = jnp.asarray(MOVES)[self.moves] * (jnp.arange(len(self.moves)) < self.length)[:, None]
        return start + jnp.pad(jnp.cumsum(steps, 0), ((1, 0), (0, 0)))


class Puzzle(struct.PyTreeNode):
    """A maze of bare walls, whose start is the origin, and the cell to reach."""

    maze: Maze
    target: jax.Array


def draw_puzzle(key: jax.Array, size: tuple[int, int], split: Split | jax.Array, max_moves: int = 0) -> Puzzle:
    """Returns a depth-first maze whose walls belong to `split`.

    With `max_moves`, the target is that near the origin.
    """
    carve_key, origin_key, target_key = jax.random.split(key, 3)

    def try_again(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        tries, _ = carry
        return tries + 1, carve(jax.random.fold_in(carve_key, tries), size)

    def misses(carry: tuple[jax.Array, jax.Array]) -> jax.Array:
        tries, sides = carry
        return (tries == 0) | (split_by_walls(sides, jnp.array(size)) != split)

    _, sides = jax.lax.while_loop(misses, try_again, (jnp.int32(0), jnp.zeros((*size, 4), jnp.int8)))
    origin = jax.random.randint(origin_key, (2,), 0, jnp.array(size))
    moves = distances(sides, origin)
    allowed = (moves > 0) & (moves <= (max_moves or moves.size))
    target = best_cell(jnp.where(allowed, jax.random.uniform(target_key, size), -1))
    tiles = jnp.zeros(size, jnp.int8)
    pits = jnp.zeros((MAX_PITS, 2), jnp.int16)
    return Puzzle(Maze(sides=sides, tiles=tiles, size=jnp.array(size), start=origin, pits=pits), target)


def carve(key: jax.Array, size: tuple[int, int]) -> jax.Array:
    """Returns `Maze.sides` of a tree, carved depth first.

    Like AlphaMaze's, it never begins in the last row or column.
    """
    rows, columns = size
    first_key, turn_key = jax.random.split(key)
    root = jax.random.randint(first_key, (2,), 1, jnp.array(size)) - 1
    inner = neighbours(on_board(jnp.array(size), size), False)
    ways = [(bitboards.pack(inner[..., way]), offset) for way, offset in enumerate(bitboards.offsets(size))]

    def move(carry: tuple, chance: jax.Array) -> tuple[tuple, None]:
        """Takes one step. `low` and `high` are the binary digits of each cell's way back to its parent."""
        cell, visited, low, high = carry
        fresh = (
            bitboards.holds(is_inner, cell) & ~bitboards.holds(visited, cell + offset) for is_inner, offset in ways
        )
        *counts, total = itertools.accumulate(each.astype(jnp.int32) for each in fresh)
        onward = sum((count <= chance * total).astype(jnp.int32) for count in counts)
        # Go on to a random unvisited neighbour or, if there is none, back to the parent.
        way = jnp.where(total > 0, onward, bitboards.holds(low, cell) + 2 * bitboards.holds(high, cell))
        # An `Action`'s high bit is its axis, and its low bit its sign.
        cell += jnp.where(way < 2, columns, 1) * (2 * (way & 1) - 1)
        new = bitboards.single(cell, size) & ~visited
        return (cell, visited | new, jnp.where(way & 1, low, low | new), jnp.where(way & 2, high | new, high)), None

    # Each opening is passed once forwards and once back.
    chances = jax.random.uniform(turn_key, (2 * rows * columns - 2,))
    first = root[0] * columns + root[1]
    visited = bitboards.single(first, size)
    _, _, low, high = jax.lax.scan(move, (first, visited, 0 * visited, 0 * visited), chances)[0]
    back = jnp.where(only(root, size), _NO_PARENT, bitboards.unpack(low, size) + 2 * bitboards.unpack(high, size))
    opened = (back[..., None] == np.arange(4)) | (neighbours(back, _NO_PARENT) == OPPOSITE)
    return jnp.where(opened, Side.OPEN, jnp.where(inner, Side.WALL, Side.MONOLITH)).astype(jnp.int8)


def solve(puzzle: Puzzle, max_moves: int = 0) -> Route:
    """Returns a shortest way from the origin to the target, with room for `max_moves`, or for any."""
    sides = puzzle.maze.sides
    to_go = distances(sides, puzzle.target)
    way_HW = jnp.argmin(jnp.where(sides == Side.OPEN, neighbours(to_go, 0), to_go.size), -1)

    def move(cell: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        way = way_HW[*cell]
        going = to_go[*cell] > 0
        return cell + going * jnp.asarray(MOVES)[way], (going * way).astype(jnp.int8)

    moves = jax.lax.scan(move, puzzle.maze.start, length=min(max_moves or to_go.size, to_go.size - 1))[1]
    return Route(moves, to_go[*puzzle.maze.start])


def wrong_walks(key: jax.Array, puzzle: Puzzle, solution: Route) -> Route:
    """Returns `WRONG_WALKS` routes in random order, one down each opening of the origin that the solution leaves.

    Spare routes have no moves, and so have all where the origin is open on every side.
    """
    sides = puzzle.maze.sides
    origin = puzzle.maze.start
    order_key, fork_key = jax.random.split(key)
    unused = (sides[*origin] == Side.OPEN) & (jnp.arange(4) != solution.moves[0])
    unused &= unused.sum() <= WRONG_WALKS
    openings = jax.lax.top_k(unused + jax.random.uniform(order_key, (4,), maxval=0.5), WRONG_WALKS)[1]
    onward = jnp.array(list(itertools.product(range(4), repeat=WRONG_MOVES - 1)))

    def follow(moves: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Returns how many of these moves can be made without turning back, and the log-chance of picking them."""
        cell = origin + jnp.asarray(MOVES)[moves[0]]
        going = jnp.array(True)
        length = jnp.int32(1)
        log_chance = jnp.float32(0)
        for last, move in itertools.pairwise(moves):
            forks = (sides[*cell] == Side.OPEN) & (jnp.arange(4) != jnp.asarray(OPPOSITE)[last])
            going &= forks[move]
            length += going
            log_chance -= going * jnp.log(jnp.maximum(forks.sum(), 1))
            cell += going * jnp.asarray(MOVES)[move]
        return length, log_chance

    def longest(key: jax.Array, opening: jax.Array) -> Route:
        # Choosing at each fork, and starting over when the walk comes out short, is this one weighted draw.
        candidates = jnp.column_stack([jnp.full(len(onward), opening), onward])
        lengths, log_chances = jax.vmap(follow)(candidates)
        chosen = jax.random.categorical(key, jnp.where(lengths == lengths.max(), log_chances, -jnp.inf))
        return Route(candidates[chosen].astype(jnp.int8), lengths[chosen] * unused[opening])

    return jax.vmap(longest)(jax.random.split(fork_key, WRONG_WALKS), openings)


def as_maze(puzzle: Puzzle) -> Maze:
    """Returns the puzzle's maze with a chest on the target, which is drawn as T."""
    tiles = np.zeros(puzzle.maze.canvas, np.int8)
    tiles[*puzzle.target] = Tile.CHEST
    return puzzle.maze.replace(tiles=tiles)
