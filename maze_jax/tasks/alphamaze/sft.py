"""Supervised fine-tuning: next-token loss on the reply and its end token."""

from typing import Any

import jax
import jax.numpy as jnp

from maze_jax.config.alphamaze import AlphaMazeConfig
from maze_jax.formats.alphamaze.pieces import NOTHING
from maze_jax.tasks.alphamaze.base import AlphaMazeTask
from maze_jax.training.task import Draw, Loss, Weights


class SftTask(AlphaMazeTask):
    metric_names = ("accuracy", "reply_tokens", "dropped")

    def __init__(self, config: AlphaMazeConfig) -> None:
        super().__init__(config)
        self.lookahead = 16 if config.data.reply == "direct" and not config.model.pretrained else 1
        self.borrows_start = bool(config.model.pretrained or config.model.from_run)

    def draw(self, draw: Draw) -> tuple[jax.Array, jax.Array]:
        problems = self.draw_problems(draw)
        prompts = self.policy.prompts(self.stream.board, problems.grid)
        return prompts, self.policy.replies(self.stream, problems.reply)[:, None]

    def loss(self, weights: Weights, batch: Any, row_keys: jax.Array) -> Loss:
        (prompts, replies), model = batch, self.policy.bind(weights)
        log_probabilities, likeliest = model.log_probabilities(model.read(prompts), replies)
        counted = replies != NOTHING
        kept = counted.any(-1)
        metrics = {
            "accuracy": (jnp.sum(kept & likeliest.all(-1, where=counted)), kept.sum()),
            "reply_tokens": (counted.sum(), kept.sum()),
            "dropped": (jnp.sum(~kept), jnp.int32(kept.size)),
        }
        return Loss(-log_probabilities.sum(where=counted), counted.sum(), metrics)
