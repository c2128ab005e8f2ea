"""What a user's world model computes on a few examples, for `training/fingerprint.py`."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.config.world import WorldConfig
from maze_jax.models import PointerModel
from maze_jax.models.loading import model_spec
from maze_jax.models.tokens import Example
from maze_jax.nn.spec import Parameters, in_precision
from maze_jax.runs.checkpoints import Arrays
from maze_jax.training.objective import Weights
from maze_jax.trees import take
from maze_jax.world.data.dataset import WalkDataset
from maze_jax.world.predictor import Predictor

_EXAMPLES = 32
_SMALLEST_PROBABILITY = 1e-30


class WorldProbe:
    """Runs a user's model on a few stored examples, whose outputs change if its code does.

    `as_memory` is for a language model's memory, of which only the frames are used. Its weights begin with `memory.`.
    """

    def __init__(self, predictor: Predictor, dataset: Callable[[], WalkDataset], *, as_memory: bool = False) -> None:
        self.name = predictor.config.model.name
        self._predictor = predictor
        self._dataset = dataset
        self._as_memory = as_memory
        # In bfloat16, rounding would hide a small change.
        self._config: WorldConfig = dataclasses.replace(predictor.config, precision="float32")
        self._program = jax.jit(self._compute, static_argnums=2)

    def inputs(self) -> Arrays:
        return self._inputs

    def outputs(self, weights: Weights, inputs: Arrays) -> Arrays:
        held = weights.frozen | weights.trainable
        prefix = "memory." if self._as_memory else ""
        parameters = {name: held[prefix + name] for name in self._predictor.spec.shapes}
        arrays = dict(inputs)
        answer_bytes = int(arrays.pop("answer_bytes")[0])
        return jax.device_get(self._program(parameters, arrays, answer_bytes))

    @functools.cached_property
    def _inputs(self) -> Arrays:
        dataset = self._dataset()
        count = min(_EXAMPLES, int(self._predictor.rows_at_once(dataset.walks)) // jax.device_count())
        walks = take(dataset.walks, np.linspace(0, len(dataset) - 1, count).astype(int))
        examples = jax.device_get(jax.jit(jax.vmap(self._predictor.encode))(walks))
        arrays = {field.name: np.asarray(getattr(examples, field.name)) for field in dataclasses.fields(Example)}
        del arrays["is_trace"]
        return arrays | {"answer_bytes": np.array([examples.answer_bytes], np.int32)}

    def _compute(self, parameters: Parameters, arrays: Arrays, answer_bytes: int) -> Arrays:
        spec = model_spec(self._config)

        def on_example(example: Example) -> Arrays:
            model = spec.bind(parameters)
            if self._as_memory:
                frames = model.frames(example)
                return {"frames": frames.values[example.length].astype(jnp.float32)} if frames else {}
            outputs = {"nll": model.score(example).nll.astype(jnp.float32)}
            if isinstance(model, PointerModel):  # A confident model's loss is near 0, whatever its other logits are.
                outputs["cells"] = jnp.log(jnp.maximum(model.belief(example), _SMALLEST_PROBABILITY))
            return outputs

        with in_precision(self._config):
            return jax.vmap(on_example)(Example(**arrays, is_trace=self._config.is_text, answer_bytes=answer_bytes))
