"""The keys of AlphaMaze's two tasks. docs/alphamaze.md describes them."""

import dataclasses
import re
from typing import Literal

from maze_jax.config.families import Family
from maze_jax.config.fields import MAX_LAYERS, MAX_ROWS, MAX_WIDTH, bounded
from maze_jax.config.options import RecordOptions, option
from maze_jax.config.schema import Config
from maze_jax.errors import InputError, about

Reply = Literal["direct", "step_by_step", "reset"]
Spelling = Literal["bars", "blog"]
MAZEBENCH_BOARD = (5, 5)
REWARDS = ("judge", "blog", "blog_as_coded", "paper", "final_code")
_MIN_CELLS = 9


@dataclasses.dataclass(frozen=True)
class LanguageModelConfig:
    pretrained: str = ""
    from_run: str = ""
    added_tokens: bool = False
    bare_prompt: bool = False
    frozen_layers: int = bounded(0, 0, MAX_LAYERS + 1)
    lora_rank: int = bounded(0, 0, MAX_WIDTH + 1)
    lora_alpha: float = bounded(0.0, 0)
    base_bits: int = 32
    remat: bool = False
    # From scratch
    width: int = bounded(64, 1, MAX_WIDTH + 1)
    layers: int = bounded(4, 1, MAX_LAYERS + 1)
    heads: int = bounded(4, 1)
    kv_heads: int = bounded(0, 0)
    mlp_factor: int = bounded(2, 1)
    tokens: Literal["maze", "characters"] = "maze"

    @property
    def name(self) -> str:
        return self.pretrained or self.from_run or "decoder"


@dataclasses.dataclass(frozen=True)
class PuzzleDataConfig:
    family: str = "5x5-dfs"
    reply: Reply = "direct"
    reset_chance: float = bounded(1.0, 0)
    spelling: Spelling = "bars"
    max_moves: int = bounded(0, 0)
    max_reply_tokens: int = bounded(4096, 1)
    max_eval_tokens: int = bounded(0, 0)
    size: int = bounded(0, 0, 2**29)
    seed: int = bounded(0, 0, 2**32)
    eval_size: int = bounded(1000, 1, MAX_ROWS + 1)
    mazebench: bool = True
    temperature: float = bounded(0.0, 0)
    length_groups: int = bounded(1, 1, 1025)
    train_files: tuple[str, ...] = ()
    valid_files: tuple[str, ...] = ()
    test_files: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class GrpoSettings:
    reward: str = "judge"
    group_size: int = bounded(4, 2, 2**16 + 1)
    temperature: float = bounded(0.9, 1e-3)
    beta: float = bounded(0.04, 0)
    advantage_scale: Literal["deviation", "mean", "none"] = "deviation"
    average_over: Literal["completions", "tokens"] = "completions"
    updates: int = bounded(1, 1, 1025)
    clip: float = bounded(0.2, 0)

    @property
    def has_own_reward(self) -> bool:
        return self.reward not in REWARDS


@dataclasses.dataclass(frozen=True)
class AlphaMazeConfig(Config):
    model: LanguageModelConfig = LanguageModelConfig()
    data: PuzzleDataConfig = PuzzleDataConfig()

    @property
    def board(self) -> tuple[int, int]:
        return puzzle_board(self.data.family)

    @property
    def runs_best_on_each_core(self) -> bool:
        """A model from elsewhere may be too large to copy for each core."""
        return self.model.name == "decoder"

    @property
    def model_name(self) -> str:
        return self.model.name

    def unused_keys(self) -> dict[str, str]:
        model = self.model
        data = self.data
        unused = {}
        if model.name != "decoder":
            for name in ("width", "layers", "heads", "kv_heads", "mlp_factor"):
                unused[f"model.{name}"] = f"the model's size is that of {model.name}"
            unused["model.tokens"] = f"the vocabulary is that of {model.name}"
        if not model.lora_rank:
            unused["model.lora_alpha"] = "config.model.lora_rank is 0"
        if self.board != MAZEBENCH_BOARD:
            unused["data.mazebench"] = "MazeBench's shares are for 5x5 mazes"
        if data.valid_files and data.test_files:
            unused["data.eval_size"] = unused["data.mazebench"] = "the held-out mazes come from files"
        if data.train_files:
            for name in ("size", "max_moves", "reset_chance"):
                unused[f"data.{name}"] = "the run trains on files"
        if data.reply != "reset":
            unused["data.reset_chance"] = f"config.data.reply is {data.reply}"
        return unused

    def check(self) -> None:
        super().check()
        model = self.model
        data = self.data
        with about("config.data.family"):
            puzzle_board(data.family)
        if data.reset_chance > 1:
            raise InputError(f"config.data.reset_chance is {data.reset_chance}, but must be at most 1")
        if model.pretrained and model.from_run:
            raise InputError("config.model.pretrained and config.model.from_run both name the model to start from")
        if model.added_tokens and not model.pretrained:
            raise InputError("config.model.added_tokens needs config.model.pretrained; a run keeps its own tokens")
        if model.lora_rank and not (model.pretrained or model.from_run):
            raise InputError("config.model.lora_rank needs a model to adapt: set model.pretrained or model.from_run")
        if model.bare_prompt and not model.pretrained:
            raise InputError("config.model.bare_prompt needs config.model.pretrained; a run keeps its own prompt")
        if model.frozen_layers and not (model.pretrained or model.from_run):
            raise InputError("config.model.frozen_layers needs trained ones: set model.pretrained or model.from_run")
        if model.frozen_layers and self.shard_weights:
            raise InputError("config.model.frozen_layers cannot go with config.shard_weights, which scans the layers")
        if model.base_bits not in (4, 8, 16, 32):
            raise InputError(f"config.model.base_bits is {model.base_bits}, but must be 4, 8, 16 or 32")
        if model.base_bits < 32 and not model.lora_rank:
            raise InputError("config.model.base_bits needs config.model.lora_rank: only a frozen base can be rounded")
        if model.pretrained or model.from_run:
            return
        if model.width % (2 * model.heads):
            raise InputError(f"config.model.width ({model.width}) must be an even multiple of config.model.heads")
        if model.kv_heads and model.heads % model.kv_heads:
            raise InputError(f"config.model.kv_heads ({model.kv_heads}) must divide config.model.heads")


@dataclasses.dataclass(frozen=True)
class GrpoConfig(AlphaMazeConfig):
    grpo: GrpoSettings = GrpoSettings()

    def unused_keys(self) -> dict[str, str]:
        unused = super().unused_keys()
        unused["data.reset_chance"] = "in GRPO the model writes its own replies"
        if self.grpo.updates == 1:
            unused["grpo.clip"] = "config.grpo.updates is 1, so the ratio that it clips is always 1"
        return unused

    def check(self) -> None:
        super().check()
        if self.grpo.has_own_reward:
            if not re.fullmatch(r"\w+(\.\w+)*:\w+", self.grpo.reward):
                raise InputError(
                    f"config.grpo.reward is {self.grpo.reward!r}, but must be one of {', '.join(REWARDS)}, "
                    "or your own as module:function"
                )
        elif self.grpo.reward != "judge" and self.data.reply == "direct":
            raise InputError(
                f"config.grpo.reward: {self.grpo.reward} reads the answer after </think>, "
                "which a direct reply lacks; use judge, or another config.data.reply"
            )


@dataclasses.dataclass(frozen=True, kw_only=True)
class AlphaMazeOptions(RecordOptions):
    """The evaluation options of both tasks."""

    temperature: float | None = option(
        None,
        "AlphaMaze: the sampling temperature, where 0 is greedy (default: the run's data.temperature)",
        least=0,
        verbs=("eval", "suite", "predict"),
    )
    max_tokens: int | None = option(
        None, "AlphaMaze: the longest completion", least=1, verbs=("eval", "suite", "predict")
    )
    any_level: bool = option(False, "AlphaMaze: take mazes as they come, not in MazeBench's shares", generates=True)
    samples: int | None = option(
        None, "AlphaMaze: also sample this many completions of each maze, for pass@k", least=1, below=1025
    )
    mistakes: bool = option(False, "also list the unsolved mazes, in the report's `mistakes`", has_flag=False)


def puzzle_board(family: str) -> tuple[int, int]:
    """Returns the rows and columns of a family such as `5x5-dfs`."""
    parsed = Family.parse(family, ("dfs",))
    if parsed.horizon:
        raise InputError(f"{family!r} names a horizon, but a solution is as long as its maze needs")
    if parsed.rows * parsed.columns < _MIN_CELLS:
        raise InputError(f"{family!r} has too few layouts to split: it needs {_MIN_CELLS} cells or more")
    return parsed.rows, parsed.columns
