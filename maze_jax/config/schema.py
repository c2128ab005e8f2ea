"""The keys that every run has, whatever its task. docs/config.md describes them."""

import dataclasses
from collections.abc import Mapping
from typing import Literal

from maze_jax.config.fields import MAX_ROWS, bounded
from maze_jax.errors import InputError


@dataclasses.dataclass(frozen=True)
class OptimizerConfig:
    name: Literal["adamw", "muon", "muon_lora"] = "adamw"
    learning_rate: float = bounded(2e-4, 0)
    schedule: Literal["constant", "cosine", "linear"] = "constant"
    warmup_steps: int = bounded(0, 0)
    weight_decay: float = bounded(0.01, 0)
    clip_norm: float = bounded(1.0, 0)
    b1: float = bounded(0.9, 0, 1)
    b2: float = bounded(0.999, 0, 1)


@dataclasses.dataclass(frozen=True)
class Config:
    """A checked, immutable config. Each task's schema extends this one."""

    task: str = ""
    name: str = ""
    seed: int = bounded(0, 0, 2**32)
    steps: int = bounded(1000, 1)
    batch_size: int = bounded(32, 1, MAX_ROWS + 1)
    microbatches: int = bounded(1, 1)
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    steps_per_call: int = bounded(256, 1)
    log_every: int = bounded(100, 1)
    eval_every: int = bounded(1000, 1)
    checkpoint_every: int = bounded(1000, 1)
    select: Literal["best", "last"] = "best"
    optimizer: OptimizerConfig = OptimizerConfig()
    shard_weights: bool = False

    @property
    def runs_best_on_each_core(self) -> bool:
        """Whether a CPU should hold a copy of the model for each core."""
        return False

    @property
    def is_short(self) -> bool:
        """Whether a CPU would spend more time on optimising the programs than that saves in training."""
        return False

    @property
    def model_name(self) -> str:
        return self.task

    def user_code(self, assets: Mapping[str, bytes]) -> list[str]:
        """Returns the user's code that opening a run may import, each piece as `module:name`.

        Args:
            assets: the files that the run keeps, which may name more.
        """
        return []

    def unused_keys(self) -> dict[str, str]:
        """Returns the dotted keys that have no effect on this run, each with the reason."""
        return {}

    def check(self) -> None:
        """Refuses values that cannot go together."""
        if self.batch_size % self.microbatches:
            raise InputError(
                f"config.microbatches ({self.microbatches}) must divide config.batch_size ({self.batch_size})"
            )
