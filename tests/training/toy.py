"""A task that compiles in a moment, for testing the loop itself."""

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.reporting.reports import Scores
from maze_jax.training import job
from maze_jax.training.objective import Loss, Objective, Weights
from maze_jax.training.task import Task
from tests.support import config_for


def train(task, folder, **options):
    with folder.held() as state:
        return job.train(task, folder, state, **options).state.result


class Line(Objective):
    """Fits a line through noise. The host gives each row's weight, which is NaN from step `poisoned_at` on."""

    metric_names = ("accuracy",)
    prefetch_steps = 4

    def __init__(self, poisoned_at=np.inf):
        self.poisoned_at = poisoned_at

    def host_batch(self, steps, rows):
        return np.float32([[np.nan if step >= self.poisoned_at else 1 + row % 3 for row in rows] for step in steps])

    def draw(self, inputs):
        return jax.vmap(lambda key: jax.random.normal(key, (3,)))(inputs.row_keys), inputs.host_batch

    def loss(self, weights, batch, row_keys):
        x, weight = batch
        noise = 0.1 * jax.vmap(jax.random.normal)(row_keys)[:, None]
        error = jnp.sum((x @ weights.trainable["line.kernel"] - x[:, :2] * weights.frozen["offset"] + noise) ** 2, 1)
        return Loss(jnp.sum(error * weight), weight.sum(), {"accuracy": (jnp.sum(error < 1), len(x))})


class Toy(Task):
    def __init__(self, changes=(), poisoned_at=np.inf, accuracies=None, objective=None):
        defaults = {"steps": 20, "batch_size": 8, "log_every": 4, "eval_every": 5, "checkpoint_every": 6}
        super().__init__(config_for("seq", defaults, {"optimizer.learning_rate": 0.1}, dict(changes)))
        self.line, self.accuracies = objective or Line(poisoned_at), iter(accuracies or ())

    def init(self, key):
        return Weights({"line.kernel": jax.random.normal(key, (3, 2))}, {"offset": np.float32([1, 2])})

    def objective(self):
        return self.line

    def evaluate(self, weights, split):
        loss = float(np.abs(weights.trainable["line.kernel"] - np.eye(3, 2) * [1, 2]).sum())
        return Scores(loss=loss, accuracy=next(self.accuracies, 0.0))
