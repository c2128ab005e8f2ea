"""The keys of the two tasks that learn to play the hidden game. docs/explorer.md describes them."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Literal

from maze_jax.config.families import Family
from maze_jax.config.fields import MAX_LAYERS, MAX_WIDTH, bounded
from maze_jax.config.schema import Config
from maze_jax.errors import InputError, about

PLAYER_TASKS = ("explorer", "ppo")
SCORED_ON = ("families", "eval_size", "seed", "rules")  # The keys of `data` that decide the games of a score.
PLAYER_METRIC = "RHAE70 / 100"  # What a player's `accuracy` is.
_CANVAS_STEP = 8


def padded_side(side: int) -> int:
    """Rounds a board's side up, so that all the game's stages share one compiled program."""
    return math.ceil(side / _CANVAS_STEP) * _CANVAS_STEP


@dataclasses.dataclass(frozen=True)
class GameData:
    families: tuple[str, ...] = ("stage:scored",)
    pool_size: int = bounded(32_768, 1, 2**18 + 1)
    eval_size: int = bounded(106, 1, 2**16 + 1)
    seed: int = bounded(0, 0, 2**32)
    rules: Literal["game", "short_current"] = "game"
    walk_steps: int = bounded(320, 2, 2**14 + 1)


@dataclasses.dataclass(frozen=True)
class PlayerModel:
    """`name` is empty for the task's own network, or else `module:Class`."""

    name: str = ""
    width: int = bounded(192, 1, MAX_WIDTH)


@dataclasses.dataclass(frozen=True)
class PlayerConfig(Config):
    model: PlayerModel = PlayerModel()
    data: GameData = GameData()

    @property
    def runs_best_on_each_core(self) -> bool:
        return True

    @property
    def model_name(self) -> str:
        return self.model.name or self.task

    @property
    def has_own_model(self) -> bool:
        return bool(self.model.name)

    @property
    def sizes(self) -> dict[str, int]:
        """The keywords that make the network."""
        return {key: value for key, value in dataclasses.asdict(self.model).items() if key != "name"}

    def user_code(self, assets: Mapping[str, bytes]) -> list[str]:
        return [self.model.name] if self.has_own_model else []

    def check(self) -> None:
        super().check()
        if self.has_own_model and ":" not in self.model.name:
            raise InputError(f"config.model.name is {self.model.name!r}, but must be empty or module:Class")
        if not self.data.families:
            raise InputError("config.data.families is empty")
        for name in self.data.families:
            with about("config.data.families"):
                family = Family.parse(name)
            if family.path or family.is_code:
                raise InputError(
                    f"config.data.families: a player trains on stages and on families such as 4x4-keys, not on {name}"
                )


@dataclasses.dataclass(frozen=True)
class ExplorerModel(PlayerModel):
    layers: int = bounded(2, 0, MAX_LAYERS)
    channels: int = bounded(48, 1, MAX_WIDTH)


@dataclasses.dataclass(frozen=True)
class SearchConfig:
    beam: int = bounded(256, 1, 2**12 + 1)
    margin: float = bounded(8.0, 0)
    surprise: float = bounded(2e-3, 0, 1)
    widenings: int = bounded(2, 0, 3)
    voters: int = bounded(6, 1, 2**10 + 1)
    max_regret: float = bounded(4.0, 0.01)
    odds_cost: float = bounded(1.5, 0)
    long_shot: float = bounded(0.02, 1e-9)
    long_shot_cost: float = bounded(8.0, 0)
    stay_bonus: float = bounded(6.0, 0)
    remoteness: float = bounded(0.4, 0, 1)
    doubt_cost: float = bounded(2.0, 0)
    curiosity: float = bounded(2.0, 0)
    waste_cost: float = bounded(20.0, 0)


@dataclasses.dataclass(frozen=True)
class ExplorerConfig(PlayerConfig):
    model: ExplorerModel = ExplorerModel()
    search: SearchConfig = SearchConfig()


@dataclasses.dataclass(frozen=True)
class PpoSettings:
    updates: int = bounded(2, 1, 2**10)
    discount: float = bounded(0.98, 0, 1)
    trace_decay: float = bounded(0.9, 0, 1)
    clip: float = bounded(0.2, 0)
    advantage_scale: float = bounded(5.0, 0)
    entropy_bonus: float = bounded(0.01, 0)
    pickup_bonus: float = bounded(0.5, 0)
    cell_bonus: float = bounded(0.05, 0)


@dataclasses.dataclass(frozen=True)
class PpoConfig(PlayerConfig):
    ppo: PpoSettings = PpoSettings()
