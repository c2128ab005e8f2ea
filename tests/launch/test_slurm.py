import os
import signal

import pytest

RUN = ["--config=configs/seq.py", "--workdir=runs/a"]


def test_one_task_a_gpu_with_a_warning_before_the_limit(world, awkward):
    world.run("slurm", "--nodes=2", "--gpus=4", "--grace=90", "--with=--comment=a b", *awkward)
    (flags,) = world.calls("sbatch")
    wanted = {"--ntasks=8", "--ntasks-per-node=4", "--gpus-per-node=4", "--signal=TERM@90", "--requeue"}
    assert wanted | {"--comment=a b", "--open-mode=append"} <= set(flags)
    assert world.runs() == [[*awkward, "--distributed", "--cluster=slurm"]]


def test_the_warning_saves_requeues_and_resumes(world, awkward):
    world.answer("outcomes.0", "hang", 0)
    process = world.start("slurm", *awkward)
    os.kill(int(*world.wait_for("hanging.0")), signal.SIGTERM)
    world.finish(process)
    assert world.saved() == ["0"]
    assert world.runs() == [[*awkward, "--distributed", "--cluster=slurm"]] * 2


@pytest.mark.parametrize("status", [0, 2, 3])
def test_no_requeue_after_success_bad_input_or_nan(world, status):
    world.answer("outcomes.0", status, 0)
    world.run("slurm", *RUN, status=status)
    assert (len(world.runs()), world.calls("scontrol", "requeue")) == (1, [])


def test_requeues_are_bounded(world):
    world.answer("outcomes.0", 143)
    assert "Not requeued" in world.run("slurm", *RUN, "--max-restarts=2", status=143).stderr
    assert len(world.runs()) == 3


def test_a_cancelled_job_saves_and_stays_cancelled(world):
    world.env["JOB_STATE"] = "COMPLETING"
    world.answer("outcomes.0", "hang", 0)
    process = world.start("slurm", *RUN)
    for pid in world.wait_for("batch", "hanging.0"):
        os.kill(int(pid), signal.SIGTERM)
    process.wait(30)
    assert world.saved() == ["0"]
    world.finish(process, 143)
    assert world.calls("scontrol", "requeue") == []


def test_a_job_asks_for_cpus_and_memory_once_and_insists_on_its_gpus(world):
    assert "platforms=cuda,cpu " in world.run("slurm", *RUN, "--cpus=3").stdout
    world.run("slurm", *RUN, "--with=--mem=9G", "--with=--cpus-per-gpu=2")
    asked = [[flag for flag in call if flag.startswith(("--mem", "--cpus"))] for call in world.calls("sbatch")]
    assert asked == [["--cpus-per-task=3", "--mem-per-cpu=4G"], ["--mem=9G", "--cpus-per-gpu=2"]]
