import os
import signal

WHERE = ["--name=job", "--cluster=c"]


def test_the_workload_installs_runs_and_may_restart(world, awkward):
    world.run("gke", "run", *WHERE, "--type=tpu7x-16", "--with=--priority=high", "--mounted", *awkward)
    assert world.calls("python") == [
        ["-m", "pip", "install", "--quiet", "-c", "constraints.txt", ".[tpu,gcs,parquet,pretrained]"],
        ["-m", "maze_jax.main", *awkward, "--distributed"],
    ]
    (flags,) = world.calls("xpk", "workload", "create", "--workload=job", "--cluster=c")
    wanted = {"--tpu-type=tpu7x-16", "--max-restarts=10", "--restart-on-exit-codes=1,3", "--priority=high"}
    assert wanted <= set(flags)
    assert (world.path / "app/configs/seq.py").exists()
    assert not (world.path / "app/.venv").exists()


def test_an_eviction_reaches_the_run(world, awkward):
    world.answer("outcomes.0", "hang")
    process = world.start("gke", "run", *WHERE, "--type=v4-8", "--mounted", *awkward)
    pod, _ = world.wait_for("pod", "hanging.0")
    os.kill(int(pod), signal.SIGTERM)
    world.finish(process, 143)
    assert world.saved() == ["0"]


def test_delete_names_the_workload(world):
    world.run("gke", "delete", *WHERE, "--zone=z")
    assert world.calls() == [["xpk", "workload", "delete", "--workload=job", "--cluster=c", "--zone=z"]]
