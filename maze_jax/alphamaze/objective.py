"""What the two losses share: the problems of a step, and replies cut to the narrowest width that holds them."""

import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

import grain
import jax
import jax.numpy as jnp
import numpy as np
from absl import logging
from flax import struct

from maze_jax.aliases import Json
from maze_jax.alphamaze.policy import Policy
from maze_jax.alphamaze.problems import Problem
from maze_jax.alphamaze.training_set import TrainingSet
from maze_jax.data.epochs import batch_plan
from maze_jax.devices.memory import check_batch_fits, check_weights_fit
from maze_jax.env.splits import Split
from maze_jax.errors import InputError
from maze_jax.lm.decoder import PAD_ID
from maze_jax.training.objective import BatchInputs, Loss, Objective, Weights
from maze_jax.trees import take

_BUCKET_RATIO = 2 / 3  # Of each bucket's width to the one above.


class ReplyBatch(struct.PyTreeNode):
    prompts_BP: jax.Array
    replies_BGT: jax.Array


Batch = TypeVar("Batch", bound=ReplyBatch)


class ReplyObjective(Objective[Batch]):
    def __init__(self, policy: Policy, files: TrainingSet | None, provenance: Json, prefetch_steps: int = 1) -> None:
        """Refuses a run that cannot fit, or can learn no reply. Without `files`, the mazes are generated."""
        config = policy.config
        self.config = config
        self.policy = policy
        self.files = files
        self.prefetch_steps = prefetch_steps
        self._provenance = provenance
        policy.problems(config.board)  # This refuses a board that the vocabulary cannot spell.
        self.stream = policy.problems(config.board, 0 if files else config.data.max_moves)

        check_weights_fit(config, policy.spec.shapes, filter(policy.trains, policy.spec.shapes))
        tokens = policy.vocabulary.prompt_width(config.board)
        check_batch_fits(config, 4 * tokens * max(prefetch_steps, policy.architecture.width // config.microbatches))
        too_long = self.share_too_long()
        limit = f"longer than config.data.max_reply_tokens ({config.data.max_reply_tokens:,})"
        if too_long == 1:
            raise InputError(f"every {config.data.reply} reply is {limit}")
        if too_long > 0.05:
            logging.warning("About %.0f %% of the replies are %s, and cannot be learned.", 100 * too_long, limit)

    def provenance(self) -> Json:
        return self._provenance

    def share_too_long(self) -> float:
        return self.policy.share_too_long(self.stream)

    def unused_keys(self) -> dict[str, str]:
        unused = self.config.unused_keys()
        if self.policy.vocabulary.runs_on_device:
            unused["model.added_tokens"] = unused["model.bare_prompt"] = "the model's vocabulary is the maze's own"
        return unused

    def gathers(self, trainable_name: str) -> bool:
        return trainable_name.startswith("layers.") and not self.config.model.lora_rank

    def dataset(self, rows: range) -> grain.MapDataset | None:
        """Returns the columns of a file's records, or the numbers of a fixed set's problems."""
        size = len(self.files) if self.files else self.config.data.size
        if not size:
            return None
        plan = batch_plan([np.arange(size)], self.config.batch_size, self.config.seed, rows)
        indices = plan.map(lambda batch: batch["index"])
        return indices.map(functools.partial(self.columns, self.files)) if self.files else indices

    def columns(self, files: TrainingSet, index: np.ndarray) -> dict[str, object]:
        return {"puzzle": take(files.puzzles, index)}

    def problems(self, inputs: BatchInputs) -> Problem:
        if self.files:
            return jax.vmap(self.stream.pose)(inputs.host_batch["puzzle"])
        if self.config.data.size:
            numbered = functools.partial(self.stream.numbered, self.config.data.seed, Split.TRAIN)
            return jax.vmap(numbered)(inputs.host_batch)
        return jax.vmap(lambda key: self.stream.draw(key, Split.TRAIN))(inputs.row_keys)

    def losses(self, batch: Batch) -> tuple[jax.Array, Sequence[Callable[[Weights, Batch, jax.Array], Loss]]]:
        shares = _BUCKET_RATIO ** np.arange(self.config.data.length_groups)
        widths = np.unique(np.ceil(batch.replies_BGT.shape[-1] * shares).astype(int))

        def narrow(width: int, weights: Weights, batch: Batch, row_keys: jax.Array) -> Loss:
            return self.loss(weights, batch.replace(replies_BGT=batch.replies_BGT[..., :width]), row_keys)

        longest = jnp.sum(batch.replies_BGT != PAD_ID, -1).max()
        return jnp.sum(longest > widths), [functools.partial(narrow, int(width)) for width in widths]
