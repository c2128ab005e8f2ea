"""Training a world model: its batches, and the loss of its answers."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Sequence

import grain
import jax
import jax.numpy as jnp

from maze_jax import platforms
from maze_jax.aliases import Json
from maze_jax.models.base import Score
from maze_jax.nn.spec import Parameters, product_flops
from maze_jax.training.objective import BatchInputs, Loss, Objective, Weights
from maze_jax.world.data.buckets import cheap_cover
from maze_jax.world.data.sources import DatasetSource, StreamSource, WalkBatch
from maze_jax.world.data.walks import Shape, Walk, blank_walks, crop
from maze_jax.world.predictor import Predictor

_FEW_ROWS = 64


@dataclasses.dataclass(frozen=True, eq=False)
class WorldObjective(Objective[WalkBatch]):
    """`from_files` names the splits that are not generated."""

    predictor: Predictor
    source: StreamSource | DatasetSource
    origin: Json
    from_files: Collection[str]

    metric_names = ("accuracy",)
    prefetch_steps = 16  # The generator is many small operations, which cost little more for 16 batches than for one.

    def provenance(self) -> Json:
        return self.origin

    def unused_keys(self) -> dict[str, str]:
        return self.predictor.config.unused_keys(self.from_files)

    def constants(self) -> object:
        return self.source.constants()

    def dataset(self, rows: range) -> grain.MapDataset | None:
        return self.source.dataset(rows)

    def draw(self, inputs: BatchInputs) -> WalkBatch:
        return self.source.draw(inputs)

    def losses(
        self, batch: WalkBatch
    ) -> tuple[jax.Array | int, Sequence[Callable[[Weights, WalkBatch, jax.Array], Loss]]]:
        if self._may_pad and (cover := cheap_cover(self.source.shapes, self.source.shares)):
            return 0, [functools.partial(self._loss, cover)]
        return batch.bucket[0], [functools.partial(self._loss, shape) for shape in self.source.shapes]

    @property
    def _may_pad(self) -> bool:
        """A few rows leave most of an accelerator idle, so padding costs little. A bucket takes long to compile."""
        config = self.predictor.config
        is_small = config.batch_size <= _FEW_ROWS * jax.device_count() * config.microbatches
        return is_small and platforms.choices().saves_launches and not config.data.compile_each_bucket

    def flops_per_example(self) -> float:
        return self._mean_flops

    @functools.cached_property
    def _mean_flops(self) -> float:
        def flops(shape: Shape) -> int:
            def total(trainable: Parameters, walks: Walk, keys: jax.Array) -> jax.Array:
                return self._loss(shape, Weights(trainable, {}), WalkBatch(walks, keys), keys).total

            walks, keys = blank_walks(shape, 1), jax.eval_shape(lambda: jax.random.key(0)[None])
            return product_flops(jax.make_jaxpr(jax.grad(total))(self.predictor.spec.shapes, walks, keys).jaxpr)

        return float(self.source.shares @ list(map(flops, self.source.shapes)))

    def _loss(self, shape: Shape, weights: Weights, batch: WalkBatch, row_keys: jax.Array) -> Loss:
        def score(walk: Walk, key: jax.Array) -> Score:
            context_key, model_key = jax.random.split(key)
            has_map = jax.random.bernoulli(context_key) if self.predictor.config.data.context == "mixed" else None
            model = self.predictor.spec.bind(weights.trainable, model_key)
            return model.score(self.predictor.encode(walk, shape.answer_budget, has_map), model_key)

        scores = jax.vmap(score)(crop(batch.walks, shape), row_keys)
        accuracy = scores.correct.sum(), jnp.count_nonzero(scores.weight)
        return Loss(scores.nll.sum() + jnp.sum(scores.extra_loss), scores.weight.sum(), {"accuracy": accuracy})
