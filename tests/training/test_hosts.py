"""Several devices and several real processes give the result of one."""

import json
import os
import signal
import subprocess
import sys

import chex
import pytest

from tests.support import ROOT, logged
from tests.training.processes import finish, finish_here, outcomes, started, train_words, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("alone")
    return workdir, finish_here(train_words(workdir))


def assert_same_losses(workdir, other):
    chex.assert_trees_all_close(logged(workdir), logged(other), rtol=2e-3)


def test_two_hosts_of_two_devices_give_the_losses_of_one_and_count_each_record_once(alone, tmp_path):
    done = subprocess.run(
        [ROOT / "launch/local.sh", "--processes=2", "--devices=2", *train_words(tmp_path)],
        cwd=ROOT,
        env=os.environ | {"PYTHON": sys.executable},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert (result["devices"], result["records"]) == ("4 x cpu", 37)
    assert result["test"]["loss"] == pytest.approx(alone[1]["test"]["loss"], rel=2e-3)
    assert_same_losses(tmp_path, alone[0])


def test_a_signal_and_then_a_death_of_one_host_lose_nothing(alone, tmp_path):
    words = [*train_words(tmp_path), "--heartbeat_timeout=20"]
    with started(words, processes=2, devices=2) as job:
        wait_for(tmp_path, "checkpoints/10*", job)
        job[1].send_signal(signal.SIGTERM)
        leader, other = outcomes(job)
    assert leader.status == other.status == 128 + signal.SIGTERM and "same command to resume" in leader.err

    with started(words, processes=2, devices=2) as job:
        wait_for(tmp_path, "checkpoints/30", job)
        job[1].kill()
        assert outcomes(job)[0].status not in (0, None)
    assert not (tmp_path / "result.json").exists()
    finish_here(train_words(tmp_path))
    assert_same_losses(tmp_path, alone[0])


def test_hosts_share_the_writing_and_the_reading_of_files(tmp_path):
    generate = ["generate", "--family=2x3-keys", "--horizon=2", "--count=101", "--shard_size=20", "--gzip", "--json"]
    finish_here([*generate, f"--out={tmp_path}/one"])
    finish([*generate, f"--out={tmp_path}/many"], processes=2, devices=2)
    one, many = ({file.name: file.read_bytes() for file in (tmp_path / name).iterdir()} for name in ("one", "many"))
    assert one == many and len(one) >= 7

    files = {f"data.{split}_files": tmp_path / "one" for split in ("train", "valid", "test")}
    finish_here(train_words(tmp_path / "resident", files))
    streamed = finish(train_words(tmp_path / "streamed", files, {"data.device_megabytes": 0}), processes=2, devices=2)
    assert streamed["records"] == 101
    assert_same_losses(tmp_path / "streamed", tmp_path / "resident")


def test_a_batch_that_the_devices_do_not_divide_is_refused(tmp_path):
    with started(train_words(tmp_path, {"batch_size": 10}), devices=4) as job:
        (refused,) = outcomes(job)
    assert refused.status == 2 and "use 8 or 12" in refused.err
