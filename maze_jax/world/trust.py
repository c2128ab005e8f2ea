"""The check of a stored run's code, for a task."""

from etils import epath

from maze_jax.config.world import WorldConfig
from maze_jax.training.run_folder import RunFolder


def check_code(config: WorldConfig, folder: epath.Path, *, trust_code: bool) -> None:
    RunFolder(folder).check_code(trust_code=trust_code)
