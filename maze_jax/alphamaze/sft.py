"""Supervised fine-tuning: next-token loss on the reply and its end token."""

import dataclasses

import chex
import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.aliases import Json
from maze_jax.alphamaze.objective import ReplyBatch, ReplyObjective
from maze_jax.alphamaze.policy import SAMPLE, Policy
from maze_jax.alphamaze.task import AlphaMazeTask
from maze_jax.alphamaze.training_set import TrainingSet
from maze_jax.lm.decoder import PAD_ID
from maze_jax.training.objective import BatchInputs, Loss, Weights

_TOKENS_A_CALL = 1 << 22  # Of replies from files, which the host sends ahead.


class SftObjective(ReplyObjective[ReplyBatch]):
    metric_names = ("accuracy", "reply_tokens", "dropped")

    def __init__(self, policy: Policy, files: TrainingSet | None, provenance: Json) -> None:
        is_cheap = policy.config.data.reply == "direct" and not policy.config.model.pretrained
        super().__init__(policy, files, provenance, prefetch_steps=16 if is_cheap else 1)
        if files:
            self.max_steps_per_call = max(
                1, _TOKENS_A_CALL // (self.config.batch_size * policy.reply_width(self.stream))
            )

    def share_too_long(self) -> float:
        if not self.files:
            return super().share_too_long()
        index = np.unique(np.linspace(0, len(self.files) - 1, SAMPLE).astype(int))
        return float(np.mean(self._written(self.files, index)[:, 0] == PAD_ID))

    def columns(self, files: TrainingSet, index: np.ndarray) -> dict[str, object]:
        return super().columns(files, index) | {"reply": self._written(files, index)}

    def draw(self, inputs: BatchInputs) -> ReplyBatch:
        problems = self.problems(inputs)
        prompts = self.policy.prompts(self.stream.board, problems.grid)
        replies = inputs.host_batch["reply"] if self.files else self.policy.replies(self.stream, problems.reply)
        return ReplyBatch(prompts, replies[:, None])

    def loss(self, weights: Weights, batch: ReplyBatch, row_keys: jax.Array) -> Loss:
        model = self.policy.bind(weights)
        log_probabilities, likeliest = model.log_probabilities(model.prefill(batch.prompts_BP), batch.replies_BGT)
        chex.assert_equal_shape([log_probabilities, batch.replies_BGT])
        counted = batch.replies_BGT != PAD_ID
        kept = counted.any(-1)
        metrics = {
            "accuracy": (jnp.sum(kept & likeliest.all(-1, where=counted)), kept.sum()),
            "reply_tokens": (counted.sum(), kept.sum()),
            "dropped": (jnp.sum(~kept), jnp.int32(kept.size)),
        }
        return Loss(-log_probabilities.sum(where=counted), counted.sum(), metrics)

    def _written(self, files: TrainingSet, index: np.ndarray) -> np.ndarray:
        width = self.policy.reply_width(self.stream)
        return self.policy.vocabulary.written_replies(files.replies(index.ravel()), width).reshape(*index.shape, width)


@dataclasses.dataclass(frozen=True, eq=False)
class SftTask(AlphaMazeTask):
    LEARNS_REPLIES = True

    @property
    def borrows_start(self) -> bool:
        return bool(self.config.model.pretrained or self.config.model.from_run)

    def objective(self) -> SftObjective:
        return SftObjective(self.policy, self.training_set, self.check_data())
