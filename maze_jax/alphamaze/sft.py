"""Supervised fine-tuning: next-token loss on the reply and its end token."""

import dataclasses

import jax
import jax.numpy as jnp

from maze_jax.alphamaze.objective import ReplyBatch, ReplyObjective
from maze_jax.alphamaze.task import AlphaMazeTask
from maze_jax.lm.decoder import PAD_ID
from maze_jax.training.objective import BatchInputs, Loss, Weights


class SftObjective(ReplyObjective[ReplyBatch]):
    metric_names = ("accuracy", "reply_tokens", "dropped")

    def draw(self, inputs: BatchInputs) -> ReplyBatch:
        problems = self.problems(inputs)
        prompts = self.policy.prompts(self.stream.board, problems.grid)
        return ReplyBatch(prompts, self.policy.replies(self.stream, problems.reply)[:, None])

    def loss(self, weights: Weights, batch: ReplyBatch, row_keys: jax.Array) -> Loss:
        model = self.policy.bind(weights)
        log_probabilities, likeliest = model.log_probabilities(model.prefill(batch.prompts_BP), batch.replies_BGT)
        counted = batch.replies_BGT != PAD_ID
        kept = counted.any(-1)
        metrics = {
            "accuracy": (jnp.sum(kept & likeliest.all(-1, where=counted)), kept.sum()),
            "reply_tokens": (counted.sum(), kept.sum()),
            "dropped": (jnp.sum(~kept), jnp.int32(kept.size)),
        }
        return Loss(-log_probabilities.sum(where=counted), counted.sum(), metrics)


@dataclasses.dataclass(frozen=True, eq=False)
class SftTask(AlphaMazeTask):
    @property
    def borrows_start(self) -> bool:
        return bool(self.config.model.pretrained or self.config.model.from_run)

    def objective(self) -> SftObjective:
        is_cheap = self.config.data.reply == "direct" and not self.config.model.pretrained
        return SftObjective(self.policy, prefetch_steps=16 if is_cheap else 1)
