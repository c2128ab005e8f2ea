"""Training: the loss is that of each answer's tokens, and that of the probe."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence

import chex
import grain
import jax
import jax.numpy as jnp

from maze_jax.aliases import Json
from maze_jax.config.lm_memory import LmMemoryConfig
from maze_jax.lm.decoder import PAD_ID
from maze_jax.lm_memory.answering import Answerer
from maze_jax.lm_memory.batches import QuestionBatch, QuestionBatches
from maze_jax.lm_memory.probe import PROBES
from maze_jax.lm_memory.prompts import Rows
from maze_jax.lm_memory.questions import KINDS
from maze_jax.lm_memory.widths import Widths
from maze_jax.training.objective import BatchInputs, Loss, Objective, Weights
from maze_jax.trees import take
from maze_jax.world.data.walks import Shape, crop
from maze_jax.world.objective import WorldObjective


@dataclasses.dataclass(frozen=True, eq=False)
class QuestionObjective(Objective[QuestionBatch]):
    """`walks` draws the walks. Of each `data.walks_per_question` in a row, the first is asked about."""

    config: LmMemoryConfig
    answerer: Answerer
    walks: WorldObjective
    widths: Widths

    max_steps_per_call = 16  # Each step's walks and prompts come from the host.

    @property
    def metric_names(self) -> tuple[str, ...]:  # type: ignore[override]
        model = self.config.model
        probes = (f"probe/{name}" for name in PROBES[: 2 + 2 * model.reads_question] if model.has_probe)
        return "accuracy", *dict.fromkeys(self.config.data.questions), *probes, "too_long"

    def provenance(self) -> Json:
        return self.walks.provenance()

    def unused_keys(self) -> dict[str, str]:
        return self.config.unused_keys(self.walks.from_files)

    def dataset(self, rows: range) -> grain.MapDataset:
        return QuestionBatches(self.config, self.answerer, self.walks, self.widths, rows).dataset()

    def draw(self, inputs: BatchInputs) -> QuestionBatch:
        return inputs.host_batch

    def losses(self, batch: QuestionBatch) -> tuple[jax.Array, Sequence[Callable[..., Loss]]]:
        shapes = zip(self.walks.source.shapes, self.widths.prompts, strict=True)
        return batch.bucket[0], [functools.partial(self._loss, shape, width) for shape, width in shapes]

    def advice(self, logged: Mapping[str, float | None]) -> str | None:
        return "some maps take more tokens than the prompts hold, and are left out" if logged["too_long"] else None

    def _loss(self, shape: Shape, width: int, weights: Weights, batch: QuestionBatch, row_keys: jax.Array) -> Loss:
        model = self.answerer.bind(weights)
        walks = crop(batch.walks, shape)
        group = self.config.data.walks_per_question
        (prompts_BP, question_BP, answers_BN), kinds, directions = take(batch[2:], slice(None, None, group))
        chex.assert_equal_shape([prompts_BP, question_BP])
        # Prompts are padded on the left. One that is longer than this bucket's width is left out of the loss.
        fits = jnp.all(prompts_BP[:, :-width] == PAD_ID, 1) & (answers_BN[:, 0] != PAD_ID)
        rows = Rows(prompts_BP[:, -width:], question_BP[:, -width:], jnp.where(fits[:, None], answers_BN, PAD_ID))
        memory = model.read(walks)
        encoding = model.listen(memory, rows)
        answers = model.evaluate(encoding, rows)
        total = jnp.sum(answers.nll)

        masks = {"accuracy": fits} | {kind: fits & (kinds == KINDS.index(kind)) for kind in self.config.data.questions}
        metrics = {name: (jnp.sum(answers.correct & mask), mask.sum()) for name, mask in masks.items()}
        metrics["too_long"] = jnp.sum(~fits), jnp.int32(len(fits))
        if memory is not None and model.probe:
            asked = encoding.asked if self.config.model.reads_question else None
            losses, hits = jax.vmap(model.probe)(memory, asked, walks, kinds.repeat(group), directions.repeat(group))
            total += self.config.model.probe_weight * losses.sum() / group
            probes = {f"probe/{name}": (hit.sum(), jnp.int32(len(hit))) for name, hit in hits.items()}
            metrics |= {name: pair for name, pair in probes.items() if name in self.metric_names}
        return Loss(total, fits.sum(), metrics)
