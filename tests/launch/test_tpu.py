"""tpu.sh and spot.sh, whose remote commands really run in each worker's home folder."""

import shutil

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("flock"), reason="a worker needs Linux's flock and setsid")

WHERE = ["--name=pod", "--zone=z", "--project=p"]
RUN = ["--config=configs/seq.py", "--workdir=/mnt/run", "--mounted"]
SPOT = ["run", *WHERE, "--type=v6e-16", "--poll=0"]


def queue(world, verb):
    return world.calls("gcloud", "compute", "tpus", "queued-resources", verb)


def outcomes(world, first, second):
    world.answer("outcomes.0", *first)
    world.answer("outcomes.1", *second)


def test_the_life_of_a_slice(world, awkward):
    def tpu(*words, status=0):
        return world.run("tpu", *words, *WHERE, status=status)

    def states():
        return [line.split()[-1] for line in tpu("status").stdout.splitlines()]

    tpu("create", "--type=v5litepod-16", "--with=--labels=a=b c")
    assert world.calls("gcloud", "compute", "tpus", "tpu-vm", "create", "pod") == [
        ["--accelerator-type=v5litepod-16", "--version=v2-alpha-tpuv5-lite", "--labels=a=b c", *WHERE[1:]]
    ]
    assert states() == ["idle", "idle"]

    tpu("install")
    code = world.path / "slice/1/.maze-jax/code"
    assert {file.name for file in code.iterdir()} == {
        "configs",
        "launch",
        "constraints.txt",
        "pyproject.toml",
    }
    assert world.calls("pip") == [["install", "--quiet", "-c", "constraints.txt", ".[tpu,gcs,parquet,pretrained]"]] * 2
    assert not list((world.path / "scratch").iterdir())

    outcomes(world, ["hang"], ["hang"])
    tpu("run", *awkward, "--mounted")
    world.wait_for("hanging.0", "hanging.1")
    tpu("run", *awkward, "--mounted")  # As gcloud does after a dropped connection.
    assert "another run is live" in tpu("run", *RUN, status=2).stderr
    tpu("install", status=2)
    assert world.runs() == [[*awkward, "--distributed"]] * 2
    assert states() == ["running", "running"]
    assert f"cwd={code}" in tpu("logs", "--worker=1", "--lines=5").stdout
    assert tpu("logs", "--lines=5").stdout.count("cwd=") == 2
    assert "tail -n 50 -F" in tpu("logs", "--dry-run").stdout

    tpu("stop")
    assert world.saved() == ["0", "1"]
    assert states() == ["143", "143"]
    tpu("delete")
    assert not (world.path / "slice").exists()


def test_spot_resumes_after_a_preemption(world, awkward):
    world.answer("states", "WAITING_FOR_RESOURCES", "ACTIVE", "offline", "SUSPENDING", "SUSPENDED", "ACTIVE")
    result = world.run("spot", *SPOT, *awkward, "--mounted")
    flags = ["--node-id=pod", "--accelerator-type=v6e-16", "--runtime-version=v2-alpha-tpuv6e", "--spot"]
    assert queue(world, "create") == [["pod", *WHERE[1:], *flags]] * 2
    assert len(world.calls("pip")) == 4
    assert world.runs() == [[*awkward, "--distributed"]] * 4
    assert "restart 1 of 20" in result.stderr
    assert not (world.path / "slice").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second", "attempts", "status"),
    [
        ([2], [2], 1, 2),
        ([3], [3], 1, 3),
        ([0], [1], 1, 3),
        ([3, 0], [137, 0], 2, 0),
        ([143], [143], 2, 3),
    ],
    ids=["bad input", "NaN", "one crash", "lost host", "too many restarts"],
)
def test_spot_restarts_only_what_was_stopped(world, first, second, attempts, status):
    world.answer("states", "ACTIVE")
    outcomes(world, first, second)
    result = world.run("spot", *SPOT, *RUN, "--max-restarts=1", status=status)
    assert len(world.runs()) == 2 * attempts
    assert "cwd=" in result.stdout  # The log, before the slice goes.
    assert (len(queue(world, "create")), len(queue(world, "delete"))) == (1, 1)


@pytest.mark.parametrize("fault", ["pip_fails", "unreachable"])
def test_spot_gives_back_a_slice_that_it_cannot_use(world, fault):
    world.answer("states", "ACTIVE")
    (world.path / fault).touch()
    assert "giving up" in world.run("spot", *SPOT, *RUN, "--max-restarts=0", status=3).stderr
    assert world.runs() == []
    assert not (world.path / "slice").exists()


def test_spot_deletes_nothing_while_offline(world):
    world.answer("states", "offline")
    assert "billed" in world.run("spot", *SPOT, *RUN, status=3).stderr
    assert (world.path / "slice").exists()
    world.run("spot", "delete", *WHERE)
    assert not (world.path / "slice").exists()


def test_spot_takes_up_its_own_run_and_leaves_another_alone(world):
    world.answer("states", "ACTIVE")
    outcomes(world, ["hang"], ["hang"])
    for _ in range(2):
        process = world.start("spot", *SPOT, *RUN)
        assert any("started" in line for line in process.stderr)
        process.terminate()
        assert "billed" in world.finish(process, 143).stderr
    world.run("spot", *SPOT, *RUN, "--config.seed=1", status=2)
    assert (len(world.runs()), len(world.calls("pip")), queue(world, "delete")) == (2, 2, [])


@pytest.mark.parametrize(("key", "advice"), [(None, "ssh-keygen -f"), ("256 SHA256:own me", "run ssh-add")])
def test_no_slice_is_asked_for_while_the_agent_lacks_the_key_of_gcloud(world, key, advice):
    world.answer("ssh-add", "256 SHA256:other me")
    if key:
        world.answer("ssh-keygen", key)
    assert advice in world.run("spot", *SPOT, *RUN, status=2).stderr
    assert advice in world.run("tpu", "create", *WHERE, "--type=v4-32", status=2).stderr
    assert world.calls("gcloud") == []
    world.run("tpu", "create", *WHERE, "--type=v4-8")
    world.run("tpu", "delete", *WHERE)
    world.answer("ssh-keygen", "256 SHA256:other me")
    world.run("tpu", "create", *WHERE, "--type=v4-32")
