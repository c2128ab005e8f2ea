"""The environment and the generators."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import maze_jax
from benchmarks.stepping import HIDDEN_BUDGET, best_batch
from benchmarks.timing import Result, measure
from maze_jax.alphamaze.puzzles import draw_puzzle, solve
from maze_jax.config import load_config
from maze_jax.config.families import Family
from maze_jax.devices import parallel
from maze_jax.devices.cores import use_each_core
from maze_jax.env import Split
from maze_jax.env.stages import STAGES, generate_stage, settings_at, stack_settings, stage_mazes
from maze_jax.grid_worlds import Sokoban
from maze_jax.world.data.sources import generated_dataset
from maze_jax.world.data.stream import Stream
from maze_jax.world.predictor import Predictor

_STAGE_POOL = 4096


def steps(auto_reset: bool, repeats: int) -> Result:
    """Measures steps a second, on a pool with as many 10x10 mazes as there are players."""

    def begin(keys: jax.Array) -> tuple[Any, Any]:
        env = maze_jax.MazeEnv.create(_pool(keys, "10x10-rivers"), auto_reset=auto_reset)
        return env, jax.vmap(env.reset)(keys)[0]

    def step(env: Any, state: Any, action: jax.Array, key: jax.Array) -> tuple[Any, jax.Array, jax.Array]:
        state, outcome = env.step(state, action)
        return state, outcome.reward, outcome.done

    return best_batch(begin, step, len(maze_jax.Action), repeats)


def sokoban_steps(repeats: int) -> Result:
    """On 10x10 boards with four boxes, with a test of the win after each step."""
    world = Sokoban()

    def step(_: Any, state: Any, action: jax.Array, key: jax.Array) -> tuple[Any, jax.Array, jax.Array]:
        state = world.step(state, action)
        return state, world.won(state), world.won(state)

    return best_batch(lambda keys: ((), jax.vmap(world.reset)(keys)), step, 4, repeats, most_bits=14)


def hidden_steps(repeats: int) -> Result:
    """Measures steps with resets, on as many 8x8 mazes as players.

    Each step's features are kept, so they are computed.
    """

    def begin(keys: jax.Array) -> tuple[Any, Any]:
        env = maze_jax.HiddenEnv.create(_pool(keys, "8x8-rivers"), max_steps=HIDDEN_BUDGET)
        states, first = jax.vmap(env.reset)(keys)
        return env, (states, first.observation.features())

    return best_batch(begin, _observed_step, len(maze_jax.Action), repeats, most_bits=14)


def game_steps(repeats: int) -> Result:
    """Measures steps of the whole game: all twelve actions, on a pool of all stages, each maze with its own budget."""
    use_each_core()
    pool = maze_jax.HiddenEnv.create(stage_mazes(list(STAGES), _STAGE_POOL))

    def begin(keys: jax.Array) -> tuple[Any, Any]:
        states, first = jax.vmap(pool.reset)(keys)
        return pool, (states, first.observation.features())

    return best_batch(begin, _observed_step, pool.num_actions, repeats, most_bits=12)


def _observed_step(env: Any, held: Any, action: jax.Array, key: jax.Array) -> tuple[Any, jax.Array, jax.Array]:
    state, outcome = env.step(held[0], action)
    return (state, outcome.observation.features()), outcome.reward + held[1][action], outcome.done


def stages(repeats: int) -> Result:
    """Measures the drawing of winnable training mazes, each of a random stage."""
    stack = stack_settings(list(STAGES.values()))

    def draw(key: jax.Array) -> Any:
        stage_key, maze_key = jax.random.split(key)
        return generate_stage(maze_key, settings_at(stack, jax.random.randint(stage_key, (), 0, len(STAGES))))

    use_each_core()
    return _rate(draw, 2048 if jax.default_backend() == "cpu" else 1 << 16, repeats)


def _pool(keys: jax.Array, family: str) -> Any:
    return jax.lax.map(functools.partial(maze_jax.generate_maze, family=family), keys, batch_size=256)


def solved_mazes(repeats: int) -> Result:
    """Measures the drawing of training puzzles, for which a fifth of the carved mazes is thrown away."""

    def solved(key: jax.Array) -> Any:
        puzzle = draw_puzzle(key, (5, 5), Split.TRAIN)
        return puzzle, solve(puzzle)

    use_each_core()
    sizes = (256, 1024, 4096) if jax.default_backend() == "cpu" else (1 << 16, 1 << 18, 1 << 20)
    return max((_rate(solved, size, repeats) | {"batch": size} for size in sizes), key=lambda result: result["median"])


def walks(family: str, repeats: int) -> Result:
    use_each_core()
    stream = Stream((Family.parse(family),), "seq")
    return _rate(lambda key: stream.walk(key, 0, Split.TRAIN), stream.chunk * jax.local_device_count(), repeats)


def answers(family: str, repeats: int) -> Result:
    """Measures the main job's model, untrained, as it scores walks."""
    config: Any = load_config("configs/seq.py")
    use_each_core(config.batch_size)
    predictor = Predictor(config)
    count = 128
    parameters = jax.jit(predictor.spec.init)(jax.random.key(0))
    table = generated_dataset(Stream((Family.parse(family),), "seq"), count, 0, Split.VALID)
    return measure(lambda: len(predictor.example_metrics(parameters, table).correct), repeats)


def _rate(of_key: Callable[[jax.Array], Any], size: int, repeats: int) -> Result:
    size -= size % jax.local_device_count()
    call = parallel.map_rows(lambda seed: of_key(jax.random.key(seed)))
    seeds = parallel.distribute(np.arange(size, dtype=np.uint32))
    return measure(lambda: jax.block_until_ready(call(seeds)) and size, repeats)
