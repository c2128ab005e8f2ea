"""A preset's training step with the shapes of its arguments. Only weights that a preset borrows are read."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.aliases import Tree
from maze_jax.alphamaze.policy import Board, Policy
from maze_jax.alphamaze.problems import Problems
from maze_jax.alphamaze.sft import SftObjective
from maze_jax.alphamaze.text.maze_tokens import MazeTokens
from maze_jax.alphamaze.text.vocabulary import MazeVocabulary
from maze_jax.config.alphamaze import AlphaMazeConfig
from maze_jax.config.recipes import R1_DISTILL
from maze_jax.config.schema import Config
from maze_jax.devices.shards import Shard
from maze_jax.lm.architecture import Architecture
from maze_jax.lm.decoder import PAD_ID
from maze_jax.lm.hub import CONFIG
from maze_jax.nn.spec import Shapes
from maze_jax.training.objective import Objective
from maze_jax.training.optimizer import make_optimizer
from maze_jax.training.step import Learner, State
from maze_jax.training.task import make_task
from maze_jax.training.weights import first_weights

_R1_DISTILL = Architecture(
    vocabulary=151_936, width=1536, mlp_width=8960, layers=28, heads=12, kv_heads=2, head_width=128, kind="qwen2"
)
_PROMPT_TOKENS = 612  # Of a 5x5 maze, in that model's tokens.


class Step(NamedTuple):
    learner: Learner
    arguments: tuple
    steps_a_block: int

    def program(self, devices: Sequence[Any] | None = None) -> Tree:
        return self.learner.program(self.arguments[0], devices)


class _R1Distill(Policy):
    """That model's shapes and lengths, with our own tokens. Its tokenizer runs on the host, and launches no kernel."""

    def __init__(self, config: AlphaMazeConfig) -> None:
        files = MazeVocabulary(MazeTokens(config.board, config.data.spelling), "maze").files()
        super().__init__(config, files | {CONFIG: json.dumps(_R1_DISTILL.to_json()).encode()})

    def reply_width(self, stream: Problems) -> int:
        return self.config.data.max_reply_tokens

    def share_too_long(self, stream: Problems) -> float:
        return 0.0

    def prompts(self, board: Board, grids: jax.Array) -> jax.Array:
        prompts = super().prompts(board, grids)
        return jnp.pad(prompts, ((0, 0), (_PROMPT_TOKENS - prompts.shape[1], 0)), constant_values=PAD_ID)


def abstract_step(config: Config) -> Step:
    objective, trainable, frozen = _parts(config)
    zeros: Tree = {name: np.zeros(like.shape, like.dtype) for name, like in frozen.items()}
    learner = make_task(config).learner(objective, zeros)
    held: Tree = {name: _as_shard(like) if config.shard_weights else like for name, like in trainable.items()}
    state = State(jnp.int32(0), held, jax.eval_shape(make_optimizer(config).init, held))
    dataset = objective.dataset(learner.host_rows)
    arguments = learner.arguments(state, [() if dataset is None else dataset[0]], 1)
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), arguments)
    return Step(learner, shapes, learner.block_size)


def _parts(config: Config) -> tuple[Objective, Shapes, Shapes]:
    with mock.patch("maze_jax.devices.memory._check"):  # It would ask this machine for the room.
        if isinstance(config, AlphaMazeConfig) and _is_r1_distill_sft(config):
            policy = _R1Distill(config)
            trainable = {name: like for name, like in policy.spec.shapes.items() if policy.trains(name)}
            frozen = {name: like for name, like in policy.spec.shapes.items() if name not in trainable}
            return SftObjective(policy, None, {}), trainable, frozen
        task = make_task(config)
        # Weights from elsewhere are arranged on the host, which cannot be traced.
        weights: Tree = first_weights(task) if task.borrows_start else jax.eval_shape(lambda: first_weights(task))
        return task.objective(), weights.trainable, weights.frozen


def _is_r1_distill_sft(config: AlphaMazeConfig) -> bool:
    return config.task == "alphamaze_sft" and config.model.pretrained == R1_DISTILL["model.pretrained"]


def _as_shard(like: jax.ShapeDtypeStruct) -> Shard:
    rows = jax.device_count()
    return Shard(jax.ShapeDtypeStruct((rows, -(-like.size // rows)), like.dtype), like.shape)
