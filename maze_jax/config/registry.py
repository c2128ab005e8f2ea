"""Every task and every world model, by name. An entry is imported only when a config names it."""

from typing import NamedTuple


class TaskEntry(NamedTuple):
    """A `Task`, the `Config` that holds its keys, and its `EvalOptions`, each as `module:Class`."""

    task: str
    schema: str = "maze_jax.config.schema:Config"
    options: str = "maze_jax.config.options:EvalOptions"


_WORLD = TaskEntry(
    "maze_jax.world.task:WorldTask", "maze_jax.config.world:WorldConfig", "maze_jax.config.world:WorldOptions"
)
TASKS = {
    "per_step": _WORLD,
    "seq": _WORLD,
    "text": _WORLD,
    "alphamaze_sft": TaskEntry(
        "maze_jax.alphamaze.sft:SftTask",
        "maze_jax.config.alphamaze:AlphaMazeConfig",
        "maze_jax.config.alphamaze:AlphaMazeOptions",
    ),
    "alphamaze_grpo": TaskEntry(
        "maze_jax.alphamaze.grpo:GrpoTask",
        "maze_jax.config.alphamaze:GrpoConfig",
        "maze_jax.config.alphamaze:AlphaMazeOptions",
    ),
    "lm_memory": TaskEntry(
        "maze_jax.lm_memory.task:LmMemoryTask",
        "maze_jax.config.lm_memory:LmMemoryConfig",
        "maze_jax.config.lm_memory:LmMemoryOptions",
    ),
    "explorer": TaskEntry(
        "maze_jax.agents.explorer.training.task:ExplorerTask",
        "maze_jax.config.players:ExplorerConfig",
        "maze_jax.config.options:RecordOptions",
    ),
    "ppo": TaskEntry(
        "maze_jax.agents.ppo.task:PpoTask", "maze_jax.config.players:PpoConfig", "maze_jax.config.options:RecordOptions"
    ),
    "final_map": TaskEntry(
        "maze_jax.final_map.task:FinalMapTask",
        "maze_jax.config.final_map:FinalMapConfig",
        "maze_jax.config.final_map:FinalMapOptions",
    ),
}
MODELS = {
    "byte": "maze_jax.models.paper.byte:ByteTransformer",
    "aux": "maze_jax.models.paper.auxiliary:AuxiliaryTransformer",
    "spatial": "maze_jax.models.paper.spatial:SpatialTransformer",
    "cellular": "maze_jax.models.cellular:Cellular",
}
GATED_MEMORY = "maze_jax.lm_memory.gated:GatedMemory"  # It has no readout, so it serves only as a memory.
