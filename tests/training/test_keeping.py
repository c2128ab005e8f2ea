"""What a run folder keeps through extensions and passing faults, and what it says of them."""

import contextlib
import errno
import os
import shutil
import signal
import subprocess
import sys

import chex
import pytest

from maze_jax.errors import InputError, Interrupted, RunError
from maze_jax.experiments.published import describe_run
from maze_jax.runs import checkpoints
from maze_jax.runs.checkpoints import Checkpoints
from maze_jax.runs.folder import RunFolder
from maze_jax.runs.logs import MetricLog
from maze_jax.signals import stop_at_once
from tests.support import ROOT
from tests.training.test_loop import assert_same_run, empty_every_file, interrupt
from tests.training.toy import Toy, train

ONE_BY_ONE = {"steps_per_call": 1}


@pytest.mark.slow
def test_a_result_and_its_weights_outlast_a_failed_extension(tmp_path):
    folder, short = RunFolder(tmp_path / "run"), ONE_BY_ONE | {"steps": 4}
    result = train(Toy(short, accuracies=[0.5]), folder)
    with pytest.raises(RunError):
        train(Toy(ONE_BY_ONE, poisoned_at=5, accuracies=[0.9]), folder)
    described = describe_run(folder)
    assert described.figures[0].value == 0.5 and described.notes[0] == "unfinished: step 4 of 20"

    interrupt(folder.path, 19)
    assert folder.result() == result and folder.current_result() is None and folder.read().saved_steps == [19, 18, 4]
    assert train(Toy(short), folder) == result == folder.current_result()
    with pytest.raises(InputError, match="steps was 19, now 10"):
        train(Toy({"steps": 10}), folder)
    train(Toy(ONE_BY_ONE), folder)
    assert folder.result()["steps"] == 20


def test_a_report_gives_the_step_of_the_checkpoint_and_a_score_of_weights_in_it(tmp_path):
    interrupt(tmp_path / "early", 3)
    assert describe_run(RunFolder(tmp_path / "early")).notes == ["unfinished: step 3 of 20"]
    with pytest.raises(RunError):
        train(Toy(ONE_BY_ONE, poisoned_at=11, accuracies=[0.25, 0.75]), RunFolder(tmp_path / "late"))
    late = describe_run(RunFolder(tmp_path / "late"))
    assert late.figures[0].value == 0.25 and late.notes == ["unfinished: step 6 of 20", "scored at step 5"]


def test_a_read_error_is_not_damage(tmp_path, monkeypatch):
    restore = Checkpoints._restore

    def restore_elsewhere(self, step, wanted):
        if str(tmp_path) in str(self._path):
            raise ValueError("UNAVAILABLE: try later")  # TensorStore has this type for every fault.
        return restore(self, step, wanted)

    def copy(source, target):
        raise OSError(errno.EIO, "Input/output error")

    interrupt(tmp_path, 7)
    monkeypatch.setattr(Checkpoints, "_restore", restore_elsewhere)
    assert Checkpoints(RunFolder(tmp_path).path).newest(resuming=True).step == 7  # The second attempt succeeds.
    monkeypatch.setattr(checkpoints, "_copy_tree", copy)
    with pytest.raises(RunError, match="It is left as it is"):
        train(Toy(), RunFolder(tmp_path))
    assert RunFolder(tmp_path).read().saved_steps == [7, 6] and not list(tmp_path.glob("damaged*"))


def test_a_damaged_checkpoint_is_kept_in_a_bucket_too(tmp_path, monkeypatch):
    interrupt(tmp_path, 7)
    empty_every_file(tmp_path / "checkpoints/7")
    names = {path.relative_to(tmp_path / "checkpoints/7") for path in (tmp_path / "checkpoints/7").rglob("*")}
    monkeypatch.setattr(checkpoints, "is_remote", lambda path: True)
    assert Checkpoints(RunFolder(tmp_path).path).newest(resuming=True).step == 6
    (kept,) = tmp_path.glob("damaged-7-*")
    assert {path.relative_to(kept) for path in kept.rglob("*")} == names


def test_a_finished_run_without_its_checkpoints_says_so(tmp_path):
    train(Toy(ONE_BY_ONE | {"steps": 2}), RunFolder(tmp_path))
    shutil.rmtree(tmp_path / "checkpoints")
    for steps in (2, 3):
        with pytest.raises(InputError, match="its checkpoint is gone"):
            train(Toy({"steps": steps}), RunFolder(tmp_path))


@pytest.mark.slow
def test_a_run_that_saved_nothing_does_not_block_the_mended_one(tmp_path, caplog):
    with pytest.raises(RunError, match="Nothing was saved yet"):
        train(Toy(ONE_BY_ONE | {"seed": 1}, poisoned_at=5), RunFolder(tmp_path / "run"))
    for name in ("run", "fresh"):
        train(Toy(ONE_BY_ONE), RunFolder(tmp_path / name))
    assert_same_run(tmp_path / "run", tmp_path / "fresh")
    assert "which saved nothing" in caplog.text


def test_each_start_has_one_event_file_and_other_programs_keep_theirs(tmp_path):
    interrupt(tmp_path, 13)
    foreign = tmp_path / "tensorboard/events.out.tfevents.1700000000.host.1"
    foreign.write_text("theirs")
    train(Toy(ONE_BY_ONE), RunFolder(tmp_path))
    assert len(list(foreign.parent.iterdir())) == 3 and foreign.read_text() == "theirs"


def test_a_link_in_a_run_folder_replaces_nothing_outside(tmp_path):
    interrupt(tmp_path / "run", 3)
    (tmp_path / "mine").write_text("mine")
    (tmp_path / "run/result.json").symlink_to("../mine")
    with pytest.raises(InputError, match="leads out of the run folder"):
        train(Toy(), RunFolder(tmp_path / "run"))


def test_a_new_start_replaces_nothing_through_a_link(tmp_path):
    (tmp_path / "mine").mkdir()
    RunFolder(tmp_path / "run").begin(Toy().config, {})
    (tmp_path / "run/frozen").symlink_to("../mine")
    with pytest.raises(InputError, match="is a link"):
        train(Toy(), RunFolder(tmp_path / "run"))
    assert (tmp_path / "mine").exists()


def test_a_stop_that_a_library_catches_still_stops():
    with pytest.raises(Interrupted), stop_at_once("early"), contextlib.suppress(Exception):
        signal.raise_signal(signal.SIGTERM)


def test_a_signal_does_not_wait_for_a_call_that_holds_the_thread():
    program = """
import hashlib
from maze_jax.signals import MAY_END_PROCESS, exit_on_signal
MAY_END_PROCESS.set()
with exit_on_signal():
    print(flush=True)
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)
"""
    with subprocess.Popen([sys.executable, "-c", program], cwd=ROOT, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.3)
            process.send_signal(signal.SIGINT)
            assert process.wait(120) == -signal.SIGINT
        finally:
            process.kill()


def test_a_bucket_gets_the_events_that_a_disk_gets(tmp_path, monkeypatch):
    def events(name):
        (tmp_path / name).mkdir()
        with MetricLog(RunFolder(tmp_path / name).path, 0) as log:
            log.add({"step": 4, "loss": 0.5})
            log.flush()
        assert RunFolder(tmp_path / name).metrics() == [{"step": 4, "loss": 0.5}]
        (file,) = (tmp_path / name / "tensorboard").iterdir()
        return file.read_bytes()

    on_disk = events("disk")
    monkeypatch.setattr("maze_jax.runs.logs.is_remote", lambda path: True)
    assert b"loss" in on_disk and len(events("bucket")) == len(on_disk)


def test_a_mounted_bucket_that_cannot_move_a_folder_saves_and_resumes(tmp_path, monkeypatch):
    def only_files(move):
        def refusing(source, target, **options):
            if os.path.isdir(source):  # noqa: PTH112
                raise OSError(errno.ENOTSUP, "Operation not supported")
            return move(source, target, **options)

        return refusing

    train(Toy(), RunFolder(tmp_path / "unbroken"))
    for name in ("rename", "replace"):
        monkeypatch.setattr(os, name, only_files(getattr(os, name)))
    folder = RunFolder(tmp_path / "mounted")
    train(Toy({"steps": 10}), folder)
    (tmp_path / "mounted/checkpoints/12/last").mkdir(parents=True)  # As a kill during a save leaves it.
    assert folder.read().saved_steps == [10, 6]
    train(Toy(), folder)
    ours, theirs = (Checkpoints(RunFolder(tmp_path / name).path).newest() for name in ("mounted", "unbroken"))
    chex.assert_trees_all_equal(ours.groups, theirs.groups)
