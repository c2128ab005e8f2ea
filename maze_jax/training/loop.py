"""The training loop: take some steps, and then evaluate, log and save, whichever is due."""

import contextlib
import sys
import time
from collections.abc import Callable, Sequence

import jax
import numpy as np
from absl import logging

from maze_jax.aliases import Json
from maze_jax.config.schema import Config
from maze_jax.data.epochs import read_ahead
from maze_jax.devices import cluster
from maze_jax.devices.progress import progress_bar
from maze_jax.errors import Interrupted, RunError
from maze_jax.runs.logs import MetricLog
from maze_jax.signals import exit_on_signal, stop_requests
from maze_jax.training.optimizer import make_schedule
from maze_jax.training.trainee import Trainee

OnLog = Callable[[Json], object]

_SECONDS_PER_CALL = 1.0  # This is short enough for the bar and for a signal, and long enough to hide the host.
_PROFILED_CALL = 2  # The third call is warm, and takes at most 16 steps.


def train_loop(run: Trainee, *, on_log: OnLog | None = None, profile: bool = False) -> bool:
    """Trains to `config.steps`, and returns True. If `on_log` asks to stop before that, saves and returns False."""
    config = run.task.config
    learner = run.learner
    schedule = jax.jit(make_schedule(config))
    dataset = learner.objective.dataset(learner.host_rows)
    _compile(run, () if dataset is None else dataset[run.step])

    with (
        stop_requests() as stop,
        read_ahead(dataset, run.step, learner.max_steps) as host_batches,
        MetricLog(run.folder.path, run.step, enabled=cluster.is_leader()) as log,
        progress_bar(config.steps, "step", initial=run.step) as bar,
    ):
        steps_per_call = 1
        calls = 0
        shown: dict[str, str] = {}
        advice_given = set()
        while run.step < config.steps:
            # Train. One compiled call takes many steps, but never goes past one at which something is due.
            count = min(steps_per_call, _steps_until_due(config, run.step))
            is_profiled = profile and calls <= _PROFILED_CALL
            is_profiled &= calls == _PROFILED_CALL or run.step + count == config.steps
            began = time.perf_counter()
            with _profiled(run, count) if is_profiled else contextlib.nullcontext():
                steps = learner.advance(run.state, [next(host_batches) for _ in range(count)], count)
            seconds = time.perf_counter() - began
            calls += 1
            run.record(steps, seconds)
            if steps.failure:
                run.save(log)
                raise RunError(
                    f"{steps.failure}. The run is saved at step {run.step} in {run.folder.path}; "
                    "once that is mended, run the same command to resume"
                )
            row = {"step": run.step} | run.mean_metrics()
            examples_per_second = count * config.batch_size / seconds

            # Evaluate.
            evaluates = _is_due(config, run.step, config.eval_every)
            if evaluates:
                scores = run.validate()
                row |= {f"valid/{name}": value for name, value in scores.items() if isinstance(value, float)}
            shown |= _for_bar(row, learner.objective.shown, examples_per_second)
            bar.set_postfix(shown, refresh=False)
            bar.update(count)

            # Log.
            stops_early = False
            if evaluates or _is_due(config, run.step, config.log_every):
                run.reset_metrics()
                row["learning_rate"] = float(schedule(run.step - 1))
                row["examples_per_second"] = examples_per_second
                log.add(row, steps.samples)
                advice = learner.objective.advice(row)
                if advice and advice not in advice_given and cluster.is_leader():
                    logging.warning("At step %d: %s", run.step, advice)
                    advice_given.add(advice)
                if on_log:
                    stops_early = _call_back(on_log, row, run, log)

            # The hosts agree on whether to stop, and on the length of the next call.
            wanted = round(count * _SECONDS_PER_CALL / seconds)
            wanted = min(max(wanted, 1), 4 * steps_per_call, learner.max_steps)
            signals, counts = cluster.gather(stop.signal_number, wanted).T
            steps_per_call = int(counts.min())

            # Save.
            if stops_early or signals.any() or _is_due(config, run.step, config.checkpoint_every):
                run.save(log)
            if signals.any() and run.step < config.steps:
                message = f"stopped at step {run.step} and saved in {run.folder.path}; run the same command to resume"
                raise Interrupted(message, int(signals.max()))
            if stops_early:
                break
    return run.step == config.steps


def _compile(run: Trainee, host_batch: object) -> None:
    """Makes a call that takes no step, so that the bar and the rates are those of warm calls."""
    if run.step == run.task.config.steps:
        return
    if cluster.is_leader():
        print("Compiling the training step...", file=sys.stderr, flush=True)
    with exit_on_signal():
        run.state = run.learner.advance(run.state, [host_batch], 0).state


def _is_due(config: Config, step: int, period: int) -> bool:
    return step % period == 0 or step == config.steps


def _steps_until_due(config: Config, step: int) -> int:
    periods = config.log_every, config.eval_every, config.checkpoint_every
    return min(config.steps - step, *(period - step % period for period in periods))


def _profiled(run: Trainee, count: int) -> contextlib.AbstractContextManager:
    folder = run.folder.path / "profile"
    logging.warning("Tracing steps %d to %d in %s.", run.step + 1, run.step + count, folder)
    return jax.profiler.trace(str(folder))


def _for_bar(row: Json, names: Sequence[str], examples_per_second: float) -> dict[str, str]:
    shown = {name: f"{row[name]:.4f}" for name in names if row.get(name) is not None}
    shown["examples/s"] = f"{examples_per_second:.0f}"
    if "valid/accuracy" in row:
        shown["valid"] = f"{row['valid/accuracy']:.4f}"
    return shown


def _call_back(on_log: OnLog, row: Json, run: Trainee, log: MetricLog) -> bool:
    """Calls the user's function on process 0, and returns on every process whether it asked to stop."""
    error = None
    stops = False
    if cluster.is_leader():
        try:
            answer = on_log(dict(row))
            # A lambda passes on whatever its tracker returns, such as a response or a count of bytes.
            is_truth_value = isinstance(answer, bool) or getattr(answer, "dtype", None) == np.bool_
            stops = is_truth_value and bool(answer)
        except Exception as raised:
            error = raised
    stops, failed = np.any(cluster.gather(stops, error is not None), axis=0)
    if failed:  # A tracker that is down must not cost the steps since the last checkpoint.
        run.save(log)
        raise error or RunError(f"on_log failed on process 0. The run is saved at step {run.step}")
    return bool(stops)
