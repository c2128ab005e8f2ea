import os
import signal

import pytest


def test_each_process_gets_the_flags_and_its_own_id(world, awkward):
    result = world.run("local", "--processes", "3", "--devices=2", *awkward)
    runs = sorted(world.runs())
    coordinator = runs[0][-3]
    assert coordinator.startswith("--coordinator=127.0.0.1:")
    assert runs == [[*awkward, coordinator, "--num_processes=3", f"--process_id={id}"] for id in range(3)]
    assert result.stdout.count("platforms=cpu devices=2") == 3


def test_other_verbs(world):
    words = ["eval", "--data", "a b", "c", "--json"]
    world.run("local", "--processes=1", "--port=4321", *words)
    assert world.runs() == [[*words, "--coordinator=127.0.0.1:4321", "--num_processes=1", "--process_id=0"]]


@pytest.mark.parametrize("failing", [0, 1])
def test_any_failure_is_the_exit_status(world, failing):
    world.answer(f"outcomes.{failing}", 3)
    assert f"process {failing}" in world.run("local", "--config=c.py", status=3).stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_is_passed_on_once_and_the_save_awaited(world, number):
    world.answer("outcomes.0", "hang")
    world.answer("outcomes.1", "hang")
    process = world.start("local", "--config=c.py")
    world.wait_for("hanging.0", "hanging.1")
    os.kill(process.pid, number)
    world.wait_for("signals.0", "signals.1")
    os.kill(process.pid, number)
    process.wait(30)
    assert world.saved() == ["0", "1"]
    world.finish(process, 128 + number)
    assert world.wait_for("signals.0", "signals.1") == ["TERM", "TERM"]
