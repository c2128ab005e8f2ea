"""A task that compiles in a moment, for testing the loop itself."""

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.training.task import Loss, Task, Weights
from tests.support import config_for


class Toy(Task):
    """Fits a line through noise. The host feeds each row's weight, which is NaN from step `poisoned_at` on."""

    metric_names = ("accuracy",)
    lookahead = 4

    def __init__(self, changes=(), poisoned_at=np.inf, accuracies=None):
        defaults = {"steps": 20, "batch_size": 8, "log_every": 4, "eval_every": 5, "checkpoint_every": 6}
        super().__init__(config_for("seq", defaults, {"optimizer.learning_rate": 0.1}, dict(changes)))
        self.poisoned_at, self.accuracies = poisoned_at, iter(accuracies or ())

    def init(self, key):
        return Weights({"line.kernel": jax.random.normal(key, (3, 2))}, {"offset": np.float32([1, 2])})

    def feed(self, steps, rows):
        return np.float32([[np.nan if step >= self.poisoned_at else 1 + row % 3 for row in rows] for step in steps])

    def draw(self, draw):
        return jax.vmap(lambda key: jax.random.normal(key, (3,)))(draw.row_keys), draw.fed

    def loss(self, weights, batch, row_keys):
        x, weight = batch
        noise = 0.1 * jax.vmap(jax.random.normal)(row_keys)[:, None]
        error = jnp.sum((x @ weights.trainable["line.kernel"] - x[:, :2] * weights.frozen["offset"] + noise) ** 2, 1)
        return Loss(jnp.sum(error * weight), weight.sum(), {"accuracy": (jnp.sum(error < 1), len(x))})

    def evaluate(self, weights, split):
        loss = float(np.abs(weights.trainable["line.kernel"] - np.eye(3, 2) * [1, 2]).sum())
        return {"loss": loss, "accuracy": next(self.accuracies, 0.0)}
