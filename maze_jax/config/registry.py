"""Every task and every world model, by name. An entry is imported only when a config names it."""

from typing import NamedTuple


class TaskEntry(NamedTuple):
    """A `Task` and the `Config` that holds its keys, each as `module:Class`."""

    task: str
    schema: str = "maze_jax.config.schema:Config"


_WORLD = TaskEntry("maze_jax.world.task:WorldTask", "maze_jax.config.world:WorldConfig")
TASKS = {
    "per_step": _WORLD,
    "seq": _WORLD,
    "text": _WORLD,
    "alphamaze_sft": TaskEntry("maze_jax.alphamaze.sft:SftTask", "maze_jax.config.alphamaze:AlphaMazeConfig"),
    "alphamaze_grpo": TaskEntry("maze_jax.alphamaze.grpo:GrpoTask", "maze_jax.config.alphamaze:GrpoConfig"),
    "lm_memory": TaskEntry("maze_jax.lm_memory.task:LmMemoryTask", "maze_jax.config.lm_memory:LmMemoryConfig"),
    "explorer": TaskEntry(
        "maze_jax.agents.explorer.training.task:ExplorerTask", "maze_jax.config.players:ExplorerConfig"
    ),
    "ppo": TaskEntry("maze_jax.agents.ppo.task:PpoTask", "maze_jax.config.players:PpoConfig"),
}
MODELS = {
    "byte": "maze_jax.models.paper.byte:ByteTransformer",
    "aux": "maze_jax.models.paper.auxiliary:AuxiliaryTransformer",
    "spatial": "maze_jax.models.paper.spatial:SpatialTransformer",
    "cellular": "maze_jax.models.cellular:Cellular",
}
