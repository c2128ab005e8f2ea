"""A task of one's own: from a maze's first cell, does an action move the player? docs/extending.md walks through it."""

import dataclasses

import jax
import jax.numpy as jnp
import optax

import maze_jax
from maze_jax.config import Config
from maze_jax.reporting.reports import Scores
from maze_jax.training.objective import BatchInputs, Loss, Objective, Weights
from maze_jax.training.task import HeldOut, Task

Batch = tuple[jax.Array, jax.Array]  # Each row's features, and its truth for the four actions.


@dataclasses.dataclass(frozen=True)
class MovesConfig(Config):
    family: str = "3x3-keys"


def draw(keys: jax.Array, family: str, split: str) -> Batch:
    def row(key: jax.Array) -> Batch:
        maze = maze_jax.generate_maze(key, family, split)
        state = maze_jax.initial_state(maze)
        after, _ = jax.vmap(lambda action: maze_jax.step(maze, state, action))(jnp.arange(4))
        ends = after.position
        return jax.nn.one_hot(maze.sides[*maze.start], 4).ravel(), jnp.any(ends != maze.start, 1)

    return jax.vmap(row)(keys)


@dataclasses.dataclass(frozen=True)
class MovesObjective(Objective[Batch]):
    family: str
    metric_names = ("accuracy",)

    def draw(self, inputs: BatchInputs) -> Batch:
        return draw(inputs.row_keys, self.family, "train")

    def loss(self, weights: Weights, batch: Batch, row_keys: jax.Array) -> Loss:
        features, truth = batch
        logits = features @ weights.trainable["kernel"]
        count = jnp.int32(truth.size)
        right = jnp.sum((logits > 0) == truth)
        return Loss(optax.sigmoid_binary_cross_entropy(logits, truth).sum(), count, {"accuracy": (right, count)})


class MovesTask(Task):
    config: MovesConfig

    def init(self, key: jax.Array) -> Weights:
        return Weights({"kernel": 0.1 * jax.random.normal(key, (16, 4))}, {})

    def objective(self) -> MovesObjective:
        return MovesObjective(self.config.family)

    def evaluate(self, weights: Weights, split: HeldOut) -> Scores:
        features, truth = draw(jax.random.split(jax.random.key(0), 200), self.config.family, split)
        return Scores(accuracy=float(jnp.mean((features @ weights.trainable["kernel"] > 0) == truth)), records=200)
