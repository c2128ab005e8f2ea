"""A model in training: its state on the devices, its best weights so far, and their way to and from a checkpoint."""

import dataclasses

import jax
import numpy as np
from absl import logging

from maze_jax.aliases import Json, Tree
from maze_jax.devices import cluster, parallel, shards
from maze_jax.errors import RunError
from maze_jax.nn.spec import Parameters, compute_dtype, count_values
from maze_jax.runs import checkpoints
from maze_jax.runs.checkpoints import Checkpoint, Checkpoints
from maze_jax.runs.folder import RunFolder
from maze_jax.runs.logs import MetricLog
from maze_jax.training import fingerprint
from maze_jax.training.objective import Objective, Weights
from maze_jax.training.optimizer import make_optimizer
from maze_jax.training.result import has_test_split
from maze_jax.training.step import State, Steps, initial_state
from maze_jax.training.task import HeldOut, Task
from maze_jax.training.weights import check_shapes, first_weights, keep_start, load_frozen


@dataclasses.dataclass
class Progress:
    """What a checkpoint holds beside the arrays. `window` sums the metrics since the last logged step."""

    window: Tree = 0.0
    seconds: float = 0.0
    has_frozen: bool = False
    best_step: int = 0
    best_scores: Json | None = None
    last_scores: Json | None = None


class Trainee:
    """Starts from the newest whole checkpoint, or from new weights. Every process must make the same calls."""

    def __init__(self, task: Task, objective: Objective, folder: RunFolder, store: Checkpoints) -> None:
        self.task = task
        self.folder = folder
        self._store = store
        self._best: Parameters | None = None
        saved = store.newest(resuming=True)
        if saved:
            self.state, frozen = self._resume(saved)
            self.step = saved.step
            self._progress = Progress(**saved.progress)
        else:
            self.state, frozen = self._start()
            self.step = 0
            self._progress = Progress(has_frozen=bool(frozen))
        self._saved_step = saved.step if saved else None
        self.learner = task.learner(objective, frozen)
        if np.shape(self._progress.window) != (len(self.learner.metric_names), 2):
            self.reset_metrics()  # The run is new, or its objective has gained a metric.

    def record(self, steps: Steps, seconds: float) -> None:
        """Takes over the outcome of a compiled call, unless it diverged."""
        self.state = steps.state
        for metrics in steps.metrics.astype(np.float64):
            self.step += 1
            loss_and_grad_norm = metrics[:2]
            if not np.isfinite(loss_and_grad_norm).all():
                raise self._diverged("the loss or its gradient is")
            self._progress.window = self._progress.window + metrics
        self._progress.seconds += seconds

    def mean_metrics(self) -> Json:
        """Returns each metric's mean since `reset_metrics`, or None if nothing counted towards it."""
        pairs = zip(self.learner.metric_names, np.asarray(self._progress.window).tolist(), strict=True)
        return {name: total / weight if weight else None for name, (total, weight) in pairs}

    def reset_metrics(self) -> None:
        self._progress.window = np.zeros((len(self.learner.metric_names), 2))

    def validate(self) -> Json:
        """Scores the present weights on validation data, and keeps them if they are the best so far."""
        progress = self._progress
        trainable = self._fetch_trainable()
        scores = self._evaluate(trainable, "valid")
        progress.last_scores = scores
        if progress.best_scores is None or _rank(scores) >= _rank(progress.best_scores):
            self._best = trainable
            progress.best_scores = scores
            progress.best_step = self.step
        return scores

    def save(self, log: MetricLog) -> None:
        """Writes a checkpoint. The log goes first, so that it never lacks a step that a checkpoint holds."""
        if self.step == self._saved_step:
            return
        trainable = self._fetch_trainable()
        optimizer_state = shards.fetch(self.state.optimizer, keeps=cluster.is_leader())
        groups = {"last": trainable, "optimizer": checkpoints.flatten(optimizer_state)}
        if self._best is not None:
            groups["best"] = self._best
        outputs = fingerprint.take_fingerprint(self.task, Weights(trainable, self.learner.frozen))
        if outputs:
            groups[fingerprint.GROUP] = outputs
        progress = dataclasses.asdict(self._progress) | {"window": np.asarray(self._progress.window).tolist()}
        cluster.on_leader(log.flush)
        self._store.save(Checkpoint(self.step, groups, progress))
        self._saved_step = self.step

    def result(self) -> Json:
        """Scores the selected weights on the test split, and returns what `result.json` holds."""
        config = self.task.config
        progress = self._progress
        objective = self.learner.objective
        if config.select == "best" and self._best is not None:
            trainable = self._best
            scores = progress.best_scores
            selected_step = progress.best_step
        else:
            trainable = self._fetch_trainable()
            scores = progress.last_scores
            selected_step = self.step
        return (scores or {}) | {
            "steps": self.step,
            "selected_step": selected_step,
            "examples_per_second": self.step * config.batch_size / progress.seconds,
            "training_seconds": progress.seconds,
            "parameters": count_values(trainable),
            "flops_per_example": objective.flops_per_example(),
            "devices": parallel.describe_devices(),
            "precision": compute_dtype(config).name,
            "test": self._evaluate(trainable, "test") if has_test_split(objective.provenance()) else None,
        }

    def _start(self) -> tuple[State, Parameters]:
        weights = first_weights(self.task)
        keep_start(self.task, weights, self.folder.path)
        return initial_state(self.task.config, weights.trainable), weights.frozen

    def _resume(self, saved: Checkpoint) -> tuple[State, Parameters]:
        if cluster.is_leader():
            logging.warning("Resuming from step %d.", saved.step)
        config = self.task.config
        weights = Weights(saved.groups["last"], load_frozen(self.folder.path, saved))
        check_shapes(self.task, weights, self.folder.path)
        fingerprint.check_fingerprint(self.task, weights, saved.groups.get(fingerprint.GROUP), self.folder.path)
        self._best = saved.groups.get("best")
        template = jax.eval_shape(make_optimizer(config).init, weights.trainable)
        optimizer_state = checkpoints.unflatten(template, saved.groups["optimizer"])
        return initial_state(config, weights.trainable, saved.step, optimizer_state), weights.frozen

    def _evaluate(self, trainable: Parameters, split: HeldOut) -> Json:
        scores = self.task.evaluate(Weights(trainable, self.learner.frozen), split)
        return scores.replace(split=split).to_dict()

    def _fetch_trainable(self) -> Parameters:
        trainable = shards.fetch(self.state.trainable)
        if not all(np.isfinite(array).all() for array in trainable.values()):
            raise self._diverged("the parameters are")
        return trainable

    def _diverged(self, what: str) -> RunError:
        kept = f"The checkpoint of step {self._saved_step} is kept" if self._saved_step else "Nothing was saved yet"
        return RunError(f"{what} NaN or infinite at step {self.step}. {kept}; try a lower learning rate")


def _rank(scores: Json) -> tuple[float, float]:
    return scores["accuracy"], -(scores.get("loss") or 0.0)
