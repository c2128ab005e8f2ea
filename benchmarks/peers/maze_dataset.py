"""maze-dataset, the generator behind AlphaMaze's mazes."""

import os

from maze_dataset import MazeDataset, MazeDatasetConfig
from maze_dataset.generation import LatticeMazeGenerators

from benchmarks.timing import Result, measure


def solved_mazes(repeats: int) -> Result:
    """Returns the better result of one process, and of one for each core."""
    cores = os.cpu_count() or 1

    def rate(processes: int) -> Result:
        config = MazeDatasetConfig(
            name="5x5", grid_n=5, n_mazes=2000 * processes, maze_ctor=LatticeMazeGenerators.gen_dfs
        )
        options = {"gen_parallel": processes > 1, "pool_kwargs": {"processes": processes}}
        return measure(lambda: len(MazeDataset.generate(config, **options)), repeats) | {"processes": processes}

    return max(map(rate, {1, cores}), key=lambda result: result["median"])
