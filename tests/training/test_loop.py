import contextlib
import errno
import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import chex
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from maze_jax.devices import cluster
from maze_jax.errors import InputError, Interrupted, RunError
from maze_jax.io import locks
from maze_jax.runs.checkpoints import Checkpoint, Checkpoints
from maze_jax.runs.folder import RunFolder
from maze_jax.runs.logs import MetricLog
from maze_jax.runs.state import Stage
from maze_jax.training.objective import Weights
from maze_jax.training.step import Learner
from tests.support import logged
from tests.training.toy import Line, Toy, train


def stored(path):
    return Checkpoints(RunFolder(path).path).newest()


def assert_same_run(path, other):
    chex.assert_trees_all_equal(stored(path).groups, stored(other).groups)
    assert logged(path) == logged(other)


def interrupt(path, step, changes=(), number=signal.SIGTERM):
    class Signalled(Learner):
        def finish_call(self, state, metrics, aux):
            if state.step == step:
                os.kill(os.getpid(), number)
            return super().finish_call(state, metrics, aux)

    toy = Toy({"steps_per_call": 1, **dict(changes)})
    toy.learner = lambda objective, frozen: Signalled(toy.config, objective, frozen)
    with pytest.raises(Interrupted, match="run the same command to resume") as stopped:
        train(toy, RunFolder(path))
    assert stopped.value.exit_status == 128 + number


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    path = tmp_path_factory.mktemp("unbroken")
    train(Toy({"steps_per_call": 1}), RunFolder(path))
    return path


@pytest.mark.slow
def test_the_folder_describes_the_run(unbroken):
    description = json.loads((unbroken / "run.json").read_text())
    assert (
        description["format_version"] == 1 and description["config"]["steps"] == 20 and description["versions"]["jax"]
    )
    rows = logged(unbroken)
    assert [row["step"] for row in rows] == [4, 5, 8, 10, 12, 15, 16, 20]
    assert [row["step"] for row in rows if "valid/loss" in row] == [5, 10, 15, 20]
    assert rows[-1]["loss"] < rows[0]["loss"] / 2

    events = EventAccumulator(str(unbroken / "tensorboard")).Reload()
    losses = [(event.step, event.value) for event in events.Scalars("loss")]
    np.testing.assert_allclose(losses, [(row["step"], row["loss"]) for row in rows], rtol=1e-6)


def test_tensorboard_forgets_the_steps_that_a_resumed_run_repeats(tmp_path):
    for start, rows in (0, {1: 9.0, 2: 8.0, 3: 7.0}), (1, {2: 5.0}):
        with MetricLog(RunFolder(tmp_path).path, start) as log:
            for step, loss in rows.items():
                log.add({"step": step, "loss": loss})
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert [(event.step, event.value) for event in events.Scalars("loss")] == [(1, 9.0), (2, 5.0)]


@pytest.mark.slow
@pytest.mark.parametrize("changes", [{"microbatches": 4}, {"steps_per_call": 7}])
def test_how_the_work_is_cut_changes_nothing(changes, unbroken, tmp_path):
    train(Toy(changes), RunFolder(tmp_path))
    chex.assert_trees_all_close(stored(tmp_path).groups, stored(unbroken).groups, atol=1e-5)
    chex.assert_trees_all_close(logged(tmp_path), logged(unbroken), rtol=1e-4)


@pytest.mark.slow
def test_a_cpu_takes_costly_rows_in_parts_with_the_same_result(unbroken, tmp_path):
    class Costly(Line):
        rows = ()

        def flops_per_example(self):
            return 6e8

        def loss(self, weights, batch, row_keys):
            self.rows += (len(row_keys),)
            return super().loss(weights, batch, row_keys)

    train(Toy(objective=(line := Costly())), RunFolder(tmp_path))
    assert set(line.rows) == {2}
    chex.assert_trees_all_close(stored(tmp_path).groups, stored(unbroken).groups, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_and_the_run_resumes_exactly(number, unbroken, tmp_path):
    interrupt(tmp_path, 7, number=number)
    assert stored(tmp_path).step == 7
    train(Toy({"steps_per_call": 1}), RunFolder(tmp_path))
    assert_same_run(tmp_path, unbroken)


def test_on_log_gets_each_row_and_stops_a_run_that_then_resumes_exactly(unbroken, tmp_path):
    rows = []

    def stop_at_8(row):
        rows.append(row)
        return row["step"] == 8

    assert train(Toy({"steps_per_call": 1}), RunFolder(tmp_path), on_log=stop_at_8) is None
    assert stored(tmp_path).step == 8 and rows == RunFolder(tmp_path).metrics()

    with pytest.raises(ZeroDivisionError):
        train(Toy({"steps_per_call": 1}), RunFolder(tmp_path), on_log=lambda row: 1 / 0)
    assert stored(tmp_path).step == 10
    train(Toy({"steps_per_call": 1}), RunFolder(tmp_path))
    assert_same_run(tmp_path, unbroken)


@pytest.mark.parametrize(("answer", "last_step"), [(57, 20), (object(), 20), (np.True_, 4)])
def test_only_a_truth_value_from_on_log_stops_a_run(answer, last_step, tmp_path):
    train(Toy({"steps_per_call": 1}), RunFolder(tmp_path), on_log=lambda row: answer)
    assert stored(tmp_path).step == last_step


def test_a_run_does_not_resume_on_other_validation_files(tmp_path):
    def toy(digest):
        line = Line()
        line.provenance = lambda: {"data_digest": "a world", "held_out": {"valid": {"digest": digest}}}
        return Toy({"steps_per_call": 1}, objective=line)

    train(toy("first"), RunFolder(tmp_path), on_log=lambda row: True)
    with pytest.raises(InputError, match="its validation files changed"):
        train(toy("second"), RunFolder(tmp_path))
    assert train(toy("first"), RunFolder(tmp_path))["steps"] == 20


def test_a_host_with_a_stale_view_of_the_folder_follows_process_0(unbroken, tmp_path, monkeypatch):
    seen_by_leader = RunFolder(unbroken).read()

    def hear_from_leader():
        answers = iter([None, [seen_by_leader.result, seen_by_leader.saved_steps]])
        monkeypatch.setattr(cluster, "on_leader", lambda action: next(answers))

    hear_from_leader()
    with pytest.raises(InputError, match="All hosts need the same folder"), RunFolder(tmp_path).held():
        pass

    hear_from_leader()
    (tmp_path / "run.json").write_bytes((unbroken / "run.json").read_bytes())
    with RunFolder(tmp_path).held() as state:
        assert state.stage(state.config) == Stage.FINISHED


def test_a_metric_that_is_not_declared_is_named(tmp_path):
    line = Line()
    line.metric_names = ()
    with pytest.raises(InputError, match=r"has the metrics \['accuracy'\], but its metric_names are \[\]"):
        train(Toy(objective=line), RunFolder(tmp_path))


def flip_a_bit(step):
    for file in (step / "last").rglob("*"):
        if file.is_file() and file.parent.name == "d":
            content = bytearray(file.read_bytes())
            content[len(content) // 2] ^= 1
            file.write_bytes(content)


def empty_every_file(step):
    for file in filter(os.path.isfile, step.rglob("*")):
        file.write_bytes(b"")


@pytest.mark.slow
@pytest.mark.parametrize("damage", [flip_a_bit, empty_every_file, lambda step: (step / "record/metadata").unlink()])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(damage, unbroken, tmp_path, caplog):
    interrupt(tmp_path, 17)
    damage(tmp_path / "checkpoints/17")
    with (tmp_path / "metrics.jsonl").open("a") as log:
        log.write('{"step": 1')
    assert stored(tmp_path).step == 12
    train(Toy({"steps_per_call": 1}), RunFolder(tmp_path))
    assert "step 17 is damaged" in caplog.text and len(list(tmp_path.glob("damaged-17-*"))) == 1
    assert_same_run(tmp_path, unbroken)


def test_a_run_with_only_damaged_checkpoints_is_not_silently_restarted(tmp_path):
    interrupt(tmp_path, 3)
    empty_every_file(tmp_path / "checkpoints/3")
    with pytest.raises(InputError, match="every checkpoint"):
        train(Toy(), RunFolder(tmp_path))
    assert (tmp_path / "checkpoints/3").exists()


def test_only_what_a_killed_save_left_is_removed_from_a_linked_folder(tmp_path):
    disk = tmp_path / "disk"
    run = tmp_path / "run"
    train(Toy({"steps_per_call": 1}), RunFolder(run), on_log=lambda row: True)
    (run / "checkpoints").rename(disk)
    (run / "checkpoints").symlink_to(disk)
    leftovers = ["5/last/part", "6/record/part", "7.orbax-checkpoint-tmp/last.orbax-checkpoint-tmp/part"]
    users_files = ["thesis/draft.tex", "2024/photo.jpg", "backup/last/part"]
    for name in leftovers + users_files:
        (disk / name).parent.mkdir(parents=True)
        (disk / name).write_text(name)

    train(Toy({"steps_per_call": 1}), RunFolder(run))
    assert {entry.name for entry in disk.iterdir()} == {"18", "20", "thesis", "2024", "backup"}
    assert [(disk / name).read_text() for name in users_files] == users_files


def test_a_save_does_not_replace_a_users_folder_of_its_number(tmp_path):
    checkpoints = Checkpoints(RunFolder(tmp_path).path)
    photo = tmp_path / "checkpoints/2024/photo.jpg"
    photo.parent.mkdir(parents=True)
    photo.touch()
    with pytest.raises(RunError, match="2024 is not a checkpoint"):
        checkpoints.save(Checkpoint(2024, {"last": {"x": np.ones(1)}}, {}))
    assert photo.exists()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_under_the_log_is_named(tmp_path):
    with (
        pytest.raises(RunError, match=r"cannot write the log .*No space left on device"),
        MetricLog(RunFolder(tmp_path).path, 0) as log,
    ):
        (tmp_path / "metrics.jsonl").symlink_to("/dev/full")
        log.add({"step": 1, "loss": 0.5})


def test_a_nan_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path):
    with pytest.raises(RunError, match=r"NaN or infinite at step 10\. The checkpoint of step 6 is kept"):
        train(Toy(poisoned_at=9), RunFolder(tmp_path))
    assert stored(tmp_path).step == 6


@pytest.mark.slow
def test_a_full_disk_stops_the_run_and_keeps_the_last_good_checkpoint(unbroken, tmp_path, monkeypatch):
    interrupt(tmp_path, 7)

    async def full(*args, **kwargs):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(RunError, match=r"step 12 .*No space left on device"):
        patch.setattr(ocp.StandardCheckpointHandler, "async_save", full)
        train(Toy({"steps_per_call": 1}), RunFolder(tmp_path))
    assert stored(tmp_path).step == 7
    train(Toy({"steps_per_call": 1}), RunFolder(tmp_path))
    assert_same_run(tmp_path, unbroken)


def test_the_best_model_is_chosen_on_validation_and_kept(tmp_path):
    result = train(Toy(accuracies=[0.1, 0.9, 0.2, 0.3]), RunFolder(tmp_path / "run"))
    train(Toy({"steps": 10}), RunFolder(tmp_path / "short"))
    assert (result["selected_step"], result["accuracy"]) == (10, 0.9)
    chex.assert_trees_all_close(stored(tmp_path / "run").groups["best"], stored(tmp_path / "short").groups["last"])


@pytest.mark.slow
def test_more_steps_continue_a_finished_run(unbroken, tmp_path):
    first = train(Toy({"steps": 10, "steps_per_call": 1}), RunFolder(tmp_path))
    assert train(Toy({"steps": 10}), RunFolder(tmp_path)) == first
    assert train(Toy({"steps_per_call": 1}), RunFolder(tmp_path))["steps"] == 20
    assert_same_run(tmp_path, unbroken)


@pytest.mark.parametrize("name", ["adamw", "muon"])
def test_a_single_step_works_whatever_the_warm_up(name, tmp_path):
    changes = {"steps": 1, "optimizer.name": name, "optimizer.schedule": "cosine", "optimizer.warmup_steps": 100}
    assert train(Toy(changes), RunFolder(tmp_path))["steps"] == 1
    assert logged(tmp_path)[0]["learning_rate"] == pytest.approx(0.1)


@pytest.mark.slow
def test_another_config_is_refused_with_its_keys(unbroken):
    with pytest.raises(InputError, match=r"seed was 0, now 1; .*model.width was 128, now 8; .*steps was 20, now 5"):
        train(Toy({"seed": 1, "model.width": 8, "steps": 5}), RunFolder(unbroken))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("run.json", '{"format_version": 2}', "format version 2, newer"),
        ("run.json", "{", "damaged"),
        ("metrics.jsonl", "mine", "not from a run of ours"),
    ],
)
def test_a_folder_that_we_cannot_continue_is_left_alone(name, content, cause, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=cause):
        train(Toy(), RunFolder(tmp_path))
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {name: content}


def test_a_folder_in_use_is_refused(tmp_path):
    folder = RunFolder(tmp_path)
    with locks.exclusive(folder.path), pytest.raises(InputError, match="in use by a live run"):
        train(Toy(), folder)


def test_in_a_bucket_a_heartbeat_tells_a_live_run_from_a_dead_one(tmp_path):
    path = RunFolder(tmp_path).path
    (path / ".heartbeat-killed").write_text("7")
    first, second = locks.held_by_heartbeat(path, 0.1), locks.held_by_heartbeat(path, 1)
    with first, pytest.raises(InputError, match="in use"), second:
        pass
    assert not list(path.iterdir())


def test_of_runs_that_start_together_on_other_nodes_one_gets_the_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "_LEASE_SECONDS", 1.0)
    monkeypatch.setattr(locks.filelock, "FileLock", lambda *_, **__: contextlib.nullcontext())
    all_started, all_tried = threading.Barrier(4), threading.Barrier(4)

    def gets_folder(_):
        all_started.wait(60)
        try:
            with locks.exclusive(RunFolder(tmp_path).path):
                all_tried.wait(60)
                return True
        except InputError:
            all_tried.wait(60)
            return False

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(gets_folder, range(4))) == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_weights_made_from_python_numbers_compile_the_step_once(tmp_path):
    traced = []

    class Counted(Learner):
        def train_steps(self, state, shared, per_device):
            traced.append(state)
            return super().train_steps(state, shared, per_device)

    toy = Toy({"steps": 3})
    toy.init = lambda key: Weights({"line.kernel": jnp.full((3, 2), 0.5)}, {"offset": np.float32([1, 2])})
    toy.learner = lambda objective, frozen: Counted(toy.config, objective, frozen)
    train(toy, RunFolder(tmp_path))
    assert len(traced) == 1
