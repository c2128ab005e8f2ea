"""Training from the last whole checkpoint to the last step."""

import contextlib
import dataclasses
import sys
import time
import zlib
from collections.abc import Sequence

import jax
import numpy as np
from absl import logging

from maze_jax.aliases import Json, Tree
from maze_jax.config.resuming import differences
from maze_jax.devices import cluster, parallel, shards
from maze_jax.devices.progress import progress_bar
from maze_jax.errors import InputError, Interrupted, RunError
from maze_jax.io import locks
from maze_jax.nn.spec import Parameters, compute_dtype, count_values
from maze_jax.runs import checkpoints
from maze_jax.runs.checkpoints import Checkpoint, Checkpoints
from maze_jax.runs.folder import RunFolder, digest_of_tests
from maze_jax.signals import stop_at_once, stop_requests
from maze_jax.training import fingerprint
from maze_jax.training.objective import Objective, Weights
from maze_jax.training.optimizer import make_optimizer, make_schedule
from maze_jax.training.result import has_test_split
from maze_jax.training.step import State, Stepper, placed_state
from maze_jax.training.task import HeldOut, Task
from maze_jax.training.weights import check_shapes, first_weights, keep_start, load_frozen

_SECONDS_PER_CALL = 1.0  # Short enough for the bar and for a signal, long enough to hide the host.
_MAX_STEPS_PER_CALL = 2**20
_TRACED_CALL = 2  # A warm call, of at most 16 steps.


@dataclasses.dataclass
class Progress:
    """What a checkpoint holds beside the arrays. `window` sums the metrics since the last logged step."""

    window: Tree = 0.0
    seconds: float = 0.0
    has_frozen: bool = False
    best_step: int = 0
    best_scores: Json | None = None
    last_scores: Json | None = None


def prepare(task: Task, chosen: Sequence[str] = ()) -> tuple[Objective, list[str]]:
    """The task's checked data; and those of the keys that the user has `chosen` which have no effect, warned of."""
    config = task.config
    parallel.check_batch(config.batch_size, config.microbatches)
    if config.steps_per_call > _MAX_STEPS_PER_CALL:  # Not in the schema, where it would keep a stored run shut.
        raise InputError(
            f"config.steps_per_call is {config.steps_per_call:,}, but must be at most {_MAX_STEPS_PER_CALL:,}"
        )
    objective = task.objective()
    unused = (objective.unused_keys() or config.unused_keys()) if chosen else {}
    ignored = [key for key in chosen if key in unused]
    for key in ignored if cluster.is_leader() else ():
        logging.warning("config.%s has no effect: %s.", key, unused[key])
    return objective, ignored


def train(task: Task, folder: RunFolder, *, profile: bool = False, chosen: Sequence[str] = ()) -> Json:
    """Trains or resumes, and gives what `result.json` holds, with this call's `ignored` keys."""
    folder.check_usable(task.config)
    if folder.holds_work() and (assets := folder.assets()):
        if set(task.config.user_code(assets)) - set(task.config.user_code({})):
            folder.check_code()  # The folder names code that the user's config does not.
        task = dataclasses.replace(task, stored_assets=assets)
    objective, ignored = prepare(task, chosen)
    provenance = objective.provenance()
    # Hosts may see the same files under other paths.
    shared = dataclasses.replace(task.config, name=""), provenance | {"held_out": digest_of_tests(provenance)}
    if len(set(cluster.gather(zlib.crc32(repr(shared).encode()) >> 1).ravel())) > 1:
        raise InputError("the hosts were given different configs or files")
    with contextlib.ExitStack() as stack:
        result = cluster.on_leader(lambda: _claim(task, folder, provenance, stack))
        if result is None:
            with stop_at_once("no step was taken"):
                training = _Training(task, objective, folder)
                training.compile()
            result = training.run(profile) | {"ignored": ignored}
            result |= {"test_digest": digest} if (digest := digest_of_tests(provenance)) else {}
            cluster.on_leader(lambda: folder.finish(result))
        elif profile:
            logging.warning("--profile has no effect on a run that has finished.")
    return result | {"ignored": ignored}


def _claim(task: Task, folder: RunFolder, provenance: Json, stack: contextlib.ExitStack) -> Json | None:
    """Takes the folder, and gives its result if nothing is left to do."""
    config = task.config
    stack.enter_context(locks.exclusive(folder.path))
    folder.check_usable(config, provenance)
    result, saved = folder.result(), folder.saved_steps()
    if result and (result["steps"] not in saved if folder.finished(config) else not saved):
        raise InputError(
            f"{folder.path} finished, but its checkpoint is gone, and with it the model. "
            "Its scores are in result.json. To train it again, choose another --workdir"
        )
    if not folder.finished(config):
        if folder.exists() and not folder.holds_work() and differences(folder.config(), config):
            logging.warning("Replacing the run in %s, which saved nothing.", folder.path)
        folder.begin(config, provenance, task.assets())
        return None
    logging.warning("%s has finished already.", folder.path)
    if digest_of_tests(provenance) and "test_digest" not in (result or {}):
        logging.warning("It kept no digest of its test files: the score is of them as they were then.")
    if folder.config().steps != config.steps:
        logging.warning("Its unfinished extension is set aside, until a command asks for more steps again.")
        folder.begin(config, provenance, task.assets())
    return result


class _Training:
    def __init__(self, task: Task, objective: Objective, folder: RunFolder) -> None:
        self._objective = objective
        self._task, self._config, self._folder = task, task.config, folder
        self._checkpoints = Checkpoints(folder.path)
        self._best: Parameters | None = None
        self._finished_steps = [result["steps"]] if (result := folder.result()) else []
        saved = self._checkpoints.newest(resuming=True)
        self._state, frozen = self._resume(saved) if saved else self._start()
        self._step = self._saved_step = saved.step if saved else 0
        self._progress = Progress(**saved.progress) if saved else Progress(has_frozen=bool(frozen))
        self._stepper = Stepper(task.config, objective, frozen)
        from maze_jax.runs.logs import MetricLog  # Late, since tensorboardX imports PyTorch where it finds it.

        self._log = MetricLog(folder.path, self._step) if cluster.is_leader() else None
        self._schedule = jax.jit(make_schedule(self._config))
        self._shown: dict[str, str] = {}
        self._advised: set[str] = set()

    def compile(self) -> None:
        """A call that takes no step, so that the bar and the rates are of warm ones."""
        if self._step < self._config.steps:
            if cluster.is_leader():
                print("Compiling the training step...", file=sys.stderr, flush=True)
            self._state, _ = self._stepper(self._state, self._stepper.host_batch(range(self._step, self._step + 1)), 0)

    def run(self, profile: bool) -> Json:
        config = self._config
        count, calls = 1, 0
        with (
            stop_requests() as stop,
            self._log or contextlib.nullcontext(),
            progress_bar(config.steps, "step", initial=self._step) as bar,
        ):
            while self._step < config.steps:
                count = min(count, self._stepper.max_steps, config.steps - self._step)
                taken = min(count, *(period - self._step % period for period in self._periods()))
                traces = profile and (calls == _TRACED_CALL or self._step + taken == config.steps)
                seconds = self._advance(taken, traced=traces)
                calls, profile = calls + 1, profile and not traces
                self._attend(taken * config.batch_size / seconds)
                bar.set_postfix(self._shown, refresh=False)
                bar.update(taken)
                wanted = min(max(1, round(taken * _SECONDS_PER_CALL / seconds)), 4 * count)
                signals, counts = cluster.gather(stop.signal_number, wanted).T
                if signals.any() and self._step < config.steps:
                    self._save()
                    message = f"stopped at step {self._step} and saved in {self._folder.path}"
                    raise Interrupted(f"{message}; run the same command to resume", int(signals.max()))
                count = int(counts.min())
        return self._result()

    def _periods(self) -> tuple[int, ...]:
        return self._config.log_every, self._config.eval_every, self._config.checkpoint_every

    def _start(self) -> tuple[State, Parameters]:
        trainable, frozen = weights = first_weights(self._task)
        keep_start(self._task, weights, self._folder)
        return placed_state(self._config, trainable), frozen

    def _resume(self, saved: Checkpoint) -> tuple[State, Parameters]:
        if cluster.is_leader():
            logging.warning("Resuming from step %d.", saved.step)
        trainable, self._best = saved.groups["last"], saved.groups.get("best")
        frozen = load_frozen(self._folder, saved)
        check_shapes(self._task, Weights(trainable, frozen), self._folder)
        stored = saved.groups.get(fingerprint.GROUP)
        fingerprint.check_fingerprint(self._task, Weights(trainable, frozen), stored, self._folder)
        like = jax.eval_shape(make_optimizer(self._config).init, trainable)
        optimizer = checkpoints.unflatten(like, saved.groups["optimizer"])
        return placed_state(self._config, trainable, saved.step, optimizer), frozen

    def _advance(self, count: int, traced: bool) -> float:
        """Takes the steps, and gives the seconds that they took."""
        steps = range(self._step, self._step + count)
        with jax.profiler.trace(str(self._folder.path / "profile")) if traced else contextlib.nullcontext():
            began = time.perf_counter()
            self._state, metrics = self._stepper(self._state, self._stepper.host_batch(steps), count)
            seconds = time.perf_counter() - began
        if traced:
            logging.warning("Traced steps %d to %d in %s.", steps[0] + 1, steps[-1] + 1, self._folder.path / "profile")
        for step_metrics in metrics.astype(np.float64):
            if not np.isfinite(step_metrics[:2]).all():
                self._stop_if_failed()
                self._step += 1
                raise self._diverged("the loss or its gradient is")
            self._step += 1
            self._progress.window = self._progress.window + step_metrics
        self._progress.seconds += seconds
        return seconds

    def _stop_if_failed(self) -> None:
        failure = self._objective.failure()
        if self._objective.can_fail and cluster.gather(int(bool(failure))).any():
            self._save(always=not self._checkpoints.steps())
            raise RunError(
                f"{failure or 'another host failed'}. The run is saved at step {self._step} in {self._folder.path}; "
                "once that is mended, run the same command to resume"
            )

    def _attend(self, examples_per_second: float) -> None:
        """Logs, evaluates and saves, whichever is due."""
        logs, evaluates, saves = (
            self._step % every == 0 or self._step == self._config.steps for every in self._periods()
        )
        means = [total / weight if weight else None for total, weight in self._progress.window.tolist()]
        row = dict(zip(self._stepper.metric_names, means, strict=True))
        self._shown |= {name: f"{row[name]:.4f}" for name in self._objective.shown if row.get(name) is not None}
        self._shown["examples/s"] = f"{examples_per_second:.0f}"
        if evaluates:
            scores = self._evaluate()
            row |= {f"valid/{name}": value for name, value in scores.items() if isinstance(value, float)}
            self._shown["valid"] = f"{scores['accuracy']:.4f}"
        if logs or evaluates:
            self._progress.window = 0.0
            row |= {
                "learning_rate": float(self._schedule(self._step - 1)),
                "examples_per_second": examples_per_second,
            }
            if self._log:
                samples = self._objective.describe(jax.device_get(self._stepper.sample))
                self._log.add({"step": self._step, **row}, samples)
                if (advice := self._objective.advice(row)) and advice not in self._advised:
                    logging.warning("At step %d: %s", self._step, advice)
                    self._advised.add(advice)
        if saves:
            self._save()

    def _evaluate(self) -> Json:
        trainable, progress = self._checked_trainable(), self._progress
        scores = progress.last_scores = self._scores(trainable, "valid")
        if progress.best_scores is None or _rank(scores) >= _rank(progress.best_scores):
            self._best, progress.best_scores, progress.best_step = trainable, scores, self._step
        return scores

    def _scores(self, trainable: Parameters, split: HeldOut) -> Json:
        return self._task.evaluate(Weights(trainable, self._stepper.frozen), split).replace(split=split).to_dict()

    def _save(self, *, always: bool = False) -> None:
        if self._step == self._saved_step and not always:
            return
        groups = {
            "last": self._checked_trainable(),
            "optimizer": checkpoints.flatten(shards.fetch(self._state.optimizer, keeps=cluster.is_leader())),
        }
        if self._best is not None:
            groups["best"] = self._best
        if taken := fingerprint.take_fingerprint(self._task, Weights(groups["last"], self._stepper.frozen)):
            groups[fingerprint.GROUP] = taken
        cluster.on_leader(lambda: self._log.flush() if self._log else None)
        progress = dataclasses.asdict(self._progress) | {"window": np.asarray(self._progress.window).tolist()}
        self._checkpoints.save(Checkpoint(self._step, groups, progress), keeping=self._finished_steps)
        self._saved_step = self._step

    def _checked_trainable(self) -> Parameters:
        trainable = shards.fetch(self._state.trainable)
        if not all(np.isfinite(array).all() for array in trainable.values()):
            raise self._diverged("the parameters are")
        return trainable

    def _diverged(self, what: str) -> RunError:
        kept = f"The checkpoint of step {self._saved_step} is kept" if self._saved_step else "Nothing was saved yet"
        return RunError(f"{what} NaN or infinite at step {self._step}. {kept}; try a lower learning rate")

    def _result(self) -> Json:
        config, progress = self._config, self._progress
        if config.select == "best" and self._best is not None:
            trainable, scores, step = self._best, progress.best_scores, progress.best_step
        else:
            trainable, scores, step = self._checked_trainable(), progress.last_scores, self._step
        return (scores or {}) | {
            "steps": self._step,
            "selected_step": step,
            "examples_per_second": self._step * config.batch_size / progress.seconds,
            "training_seconds": progress.seconds,
            "parameters": count_values(trainable),
            "flops_per_example": self._objective.flops_per_example(),
            "devices": parallel.describe_devices(),
            "precision": compute_dtype(config).name,
            "test": self._scores(trainable, "test") if has_test_split(self._objective.provenance()) else None,
        }


def _rank(scores: Json) -> tuple[float, float]:
    return scores["accuracy"], -(scores.get("loss") or 0.0)
