"""Training a world model: its batches, and the loss of its answers."""

import dataclasses
import functools
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

import chex
import jax
import jax.numpy as jnp

from maze_jax import platforms
from maze_jax.aliases import Json
from maze_jax.env.paths import transitions
from maze_jax.models.base import Score
from maze_jax.nn.spec import Parameters, product_flops
from maze_jax.training.objective import BatchInputs, Loss, LossFn, Objective, Weights
from maze_jax.world.data.buckets import cheap_cover
from maze_jax.world.data.sources import DatasetSource
from maze_jax.world.data.stream import StreamSource, WalkBatch
from maze_jax.world.data.walks import Shape, Walk, blank_walks, crop
from maze_jax.world.predictor import Predictor

if TYPE_CHECKING:
    import grain

_FEW_ROWS = 64


@dataclasses.dataclass(frozen=True, eq=False)
class WorldObjective(Objective[WalkBatch]):
    """The batches of a world task, and the loss of the model's answers to them.

    Attributes:
        source: generates walks on the device, or reads them from a fixed set.
        origin: what `provenance` returns.
        from_files: the splits that are not generated.
    """

    predictor: Predictor
    source: StreamSource | DatasetSource
    origin: Json
    from_files: Collection[str]

    prefetch_steps = 16  # The generator is many small operations, which cost little more for 16 batches than for one.

    @property
    def metric_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return "accuracy", *self.predictor.model_class.metric_names

    @property
    def shown(self) -> tuple[str, ...]:  # type: ignore[override]
        return "loss", *self.metric_names

    def draw(self, inputs: BatchInputs) -> WalkBatch:
        return self.source.draw(inputs)

    def bucket_loss(self, shape: Shape, weights: Weights, batch: WalkBatch, row_keys: jax.Array) -> Loss:
        """Returns the loss and the metrics of a batch whose walks all fit `shape`, as sums over its rows."""

        def score(walk: Walk, key: jax.Array) -> Score:
            context_key, model_key = jax.random.split(key)
            has_map = jax.random.bernoulli(context_key) if self.predictor.config.data.context == "mixed" else None
            model = self.predictor.spec.bind(weights.trainable, model_key)
            example = self.predictor.encode(walk, shape.answer_budget, has_map)
            if model.trains_on_table:
                return model.score_with_table(example, model_key, transitions(walk.maze))
            return model.score(example, model_key)

        scores = jax.vmap(score)(crop(batch.walks, shape), row_keys)
        chex.assert_equal_shape([scores.nll, scores.weight, scores.correct])
        total = scores.nll.sum() + jnp.sum(scores.extra_loss)
        # A metric is a sum and the count to divide it by. Its name must be in `metric_names`.
        metrics = {"accuracy": (scores.correct.sum(), jnp.count_nonzero(scores.weight))}
        per_row = dict.fromkeys(self.predictor.model_class.metric_names, jnp.zeros(0)) | dict(scores.metrics or {})
        for name, values in per_row.items():
            metrics[name] = values.sum(), jnp.int32(values.size)
        return Loss(total, scores.weight.sum(), metrics)

    def losses(self, batch: WalkBatch) -> tuple[jax.Array | int, Sequence[LossFn]]:
        """Returns a loss for each bucket, so that a small board or a short walk does not pay for a large one."""
        cover = cheap_cover(self.source.shapes, self.source.shares) if self._may_pad else None
        if cover:
            return 0, [functools.partial(self.bucket_loss, cover)]
        return batch.bucket[0], [functools.partial(self.bucket_loss, shape) for shape in self.source.shapes]

    def dataset(self, rows: range) -> "grain.MapDataset | None":
        return self.source.dataset(rows)

    def constants(self) -> object:
        return self.source.constants()

    def provenance(self) -> Json:
        return self.origin

    def unused_keys(self) -> dict[str, str]:
        return self.predictor.config.unused_keys(self.from_files)

    def flops_per_example(self) -> float:
        return self._mean_flops

    @property
    def _may_pad(self) -> bool:
        """A few rows leave most of an accelerator idle, so padding costs little. A bucket takes long to compile."""
        config = self.predictor.config
        is_small = config.batch_size <= _FEW_ROWS * jax.device_count() * config.microbatches
        return is_small and platforms.choices().saves_launches and not config.data.compile_each_bucket

    @functools.cached_property
    def _mean_flops(self) -> float:
        return float(self.source.shares @ [self._flops(shape) for shape in self.source.shapes])

    def _flops(self, shape: Shape) -> int:
        def total(trainable: Parameters, walks: Walk, keys: jax.Array) -> jax.Array:
            return self.bucket_loss(shape, Weights(trainable, {}), WalkBatch(walks, keys), keys).total

        keys = jax.eval_shape(lambda: jax.random.key(0)[None])
        gradient = jax.make_jaxpr(jax.grad(total))(self.predictor.spec.shapes, blank_walks(shape, 1), keys)
        return product_flops(gradient.jaxpr)
