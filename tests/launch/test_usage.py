import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
RUN = "--config=configs/seq.py --workdir=/mnt/run"
TPU = "--name=n --zone=z"
VALID = {
    "local": RUN,
    "tpu": f"run {TPU} {RUN} --mounted",
    "spot": f"run {TPU} --type=v4-8 {RUN} --mounted",
    "gke": f"run --name=n --cluster=c --type=v4-8 {RUN} --mounted",
    "slurm": RUN,
    "reproduce": "t2-mix-a --out=new",
}


@pytest.mark.slow
def test_shellcheck():
    stand_ins = (Path(__file__).parent / "stand_ins").iterdir()
    files = [*(ROOT / "launch").rglob("*.sh"), *stand_ins]
    command = [Path(sys.executable).with_name("shellcheck"), "-x", *files]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


@pytest.mark.slow
@pytest.mark.parametrize("script", VALID)
def test_help_and_dry_run_change_nothing(world, script):
    assert os.access(ROOT / f"launch/{script}.sh", os.X_OK)
    assert "--dry-run" in world.run(script, "--help").stdout
    before = set(world.checkout.iterdir())
    assert "configs/" in world.run(script, *VALID[script].split(), "--dry-run").stdout
    assert world.calls() == []
    assert set(world.checkout.iterdir()) == before


def test_a_printed_command_reads_back_as_the_real_one(world, awkward):
    printed = world.run("slurm", *awkward, "--dry-run").stdout
    world.run("slurm", *awkward)
    assert shlex.split(printed) == world.calls()[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "words", "message"),
    [
        ("local", "", "--config is required"),
        ("local", f"{RUN} --processes=0", "--processes is '0'"),
        ("local", f"{RUN} --port=70000", "below 65536"),
        ("local", f"{RUN} --devices", "--devices needs a value"),
        ("tpu", TPU, "one of these verbs"),
        ("tpu", f"stop now {TPU}", "unexpected argument 'now'"),
        ("tpu", "delete --name=n", "--zone is required"),
        ("tpu", f"create {TPU} --type=tpu7x-8", "gke.sh"),
        ("tpu", f"install {TPU} {RUN}", "--config is a flag of run"),
        ("tpu", f"logs {TPU} --lines=1;id", "whole number"),
        ("tpu", f"run {TPU} --config=configs/seq.py", "--workdir is required"),
        ("tpu", f"run {TPU} {RUN}", "all hosts must share"),
        ("tpu", f"{VALID['tpu']} --workdir=runs/a", "all hosts must share"),
        ("spot", f"{VALID['spot']} --config=configs/none.py:a", "inside the checkout"),
        ("spot", f"{VALID['spot']} --max-restart=3", "unknown option --max-restart"),
        ("gke", f"{VALID['gke']} --config={ROOT}/configs/seq.py", "inside the checkout"),
        ("gke", f"{VALID['gke']} --max-restarts=-1", "--max-restarts is '-1'"),
        ("slurm", f"{RUN} --workdir=/tmp/run", "all nodes must share"),
        ("slurm", f"{RUN} --mounted", "unknown option --mounted"),
        ("reproduce", "--workdir=a", "--workdir is not an option"),
        ("reproduce", "t9*", "no preset matches 't9*'"),
        ("reproduce", "--seeds=1,x", "--seeds is '1,x'"),
        ("reproduce", "--seeds=1 --config.seed=2", "not both"),
        ("reproduce", "--config.stepz=1", "stepz"),
    ],
)
def test_bad_usage_gives_one_message(world, script, words, message):
    result = world.run(script, *words.split(), status=2)
    (line,) = result.stderr.splitlines()
    assert message in line
    assert (result.stdout, world.calls()) == ("", [])


@pytest.mark.parametrize("script", ["spot", "slurm"])
def test_a_bad_override_is_refused_before_anything_is_queued(world, script):
    world.env["CHECK_CONFIG"] = "1"
    assert "stepz" in world.run(script, *VALID[script].split(), "--config.stepz=1", status=2).stderr
    assert world.calls() == []
    world.run(script, *VALID[script].split(), "--config.steps=1", "--dry-run")


def test_a_flag_without_a_value_takes_no_other_flag(world):
    flags = "--config.model.remat", "--config.steps=5", "--noconfig.model.notes", "--dry-run"
    done = world.run("slurm", *VALID["slurm"].split(), *flags)
    assert "--config.model.remat=true --config.steps=5 --config.model.notes=false" in done.stdout + done.stderr
