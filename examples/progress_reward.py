"""A reward of your own for GRPO. It pays for progress, so a group in which nothing is solved still has a signal.

maze-jax --config=configs/alphamaze_grpo.py --config.grpo.reward=examples.progress_reward:progress
"""

from maze_jax import PosedMaze


def progress(maze: PosedMaze, completion: str) -> float:
    """1 for solving the maze, and up to 0.5 for the share of the way that the walk covers before any wall."""
    left = maze.distances[maze.walk(completion)[-1]]
    return maze.is_solved_by(completion) + 0.5 * max(0, 1 - left / len(maze.solution))
