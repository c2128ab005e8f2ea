"""Runs launch/slurm.sh under a real Slurm of one node, preempts it, and compares its end with an unbroken run's.

    sudo .venv/bin/python -m tests.launch.real_slurm

It needs Debian's slurm-wlm, munge and iproute2. Slurm runs in a network of its own, which has only a loopback
address, and keeps all its files in a folder under runs/. The node's two "GPUs" are empty files.
"""

import contextlib
import getpass
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import chex
from etils import epath

from maze_jax.runs.checkpoints import Checkpoints
from tests.support import ROOT, logged
from tests.training.processes import train_words

STEPS = {"steps": 3000, "log_every": 50, "eval_every": 1000, "checkpoint_every": 200, "steps_per_call": 8}
SETTINGS = """
ClusterName=test
SlurmctldHost=localhost
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={home}/munge.socket,cred_expire=10
StateSaveLocation={home}
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
SlurmdParameters=config_overrides
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
GresTypes=gpu
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
ReturnToService=2
NodeName=localhost CPUs=2 RealMemory=8192 Gres=gpu:2
PartitionName=ordinary Nodes=localhost Default=YES PriorityTier=1 GraceTime=30
PartitionName=urgent Nodes=localhost PriorityTier=2 PreemptMode=OFF
"""


def output(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def wait_until(is_so, what, home):
    deadline = time.monotonic() + 900
    while not is_so():
        if time.monotonic() > deadline:
            sys.exit(
                "\n".join([*(log.read_text()[-3000:] for log in home.glob("*.log")), f"Gave up waiting for {what}."])
            )
        time.sleep(0.2)


@contextlib.contextmanager
def slurm(home):
    (home / "slurm.conf").write_text(SETTINGS.format(home=home, user=getpass.getuser()))
    (home / "gres.conf").write_text(f"Name=gpu File={home}/gpu[0-1]\n")
    for name in ("gpu0", "gpu1"):
        (home / name).touch()
    (home / "munge.key").touch(0o600)
    (home / "munge.key").write_bytes(os.urandom(128))
    os.environ["SLURM_CONF"] = str(home / "slurm.conf")
    files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
    munged = ["munged", "--foreground", "--force", *(f"--{flag}={home}/munge.{end}" for flag, end in files.items())]
    with contextlib.ExitStack() as stack:
        for command in (munged, ["slurmctld", "-D"], ["slurmd", "-D", "-N", "localhost"]):
            log = stack.enter_context((home / f"{command[0]}.log").open("w"))
            daemon = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            stack.callback(daemon.terminate)
            wait_until((home / "munge.socket").exists, "munge", home)
        wait_until(lambda: "idle" in output("sinfo", "--noheader", "--format=%T"), "the node", home)
        stack.callback(wait_until, lambda: not output("squeue", "--noheader"), "the jobs to end", home)
        stack.callback(output, "scancel", "--me")
        yield


def submit(home, name):
    options = ["--gpus=2", "--cpus=1", "--platform=cpu", f"--name={name}", f"--with=--output={home}/{name}.log"]
    words = [word for word in train_words(home / name, STEPS) if word != "--json"]
    return output(ROOT / "launch/slurm.sh", *options, *words).split()[-1]


def finish(home, job):
    """Slurm's record of the job."""
    wait_until(lambda: not output("squeue", "--noheader", f"--jobs={job}"), f"job {job}", home)
    record = output("scontrol", "show", "job", job)
    assert "JobState=COMPLETED" in record, record + "".join(log.read_text()[-3000:] for log in home.glob("*.log"))
    return record


def main(home):
    with slurm(home):
        assert "Restarts=0" in finish(home, submit(home, "unbroken"))
        job = submit(home, "preempted")
        wait_until(lambda: any(home.glob("preempted/checkpoints/*0")), "a checkpoint", home)
        output("sbatch", "--partition=urgent", "--ntasks=2", f"--output={home}/urgent.log", "--wrap=true")
        assert "Restarts=1" in finish(home, job)
    log = (home / "preempted.log").read_text()
    assert "same command to resume" in log and "Resuming from step" in log, log
    ours, theirs = (Checkpoints(epath.Path(home / name)).newest() for name in ("preempted", "unbroken"))
    chex.assert_trees_all_equal(ours.groups, theirs.groups)
    assert ours.step == STEPS["steps"] and logged(home / "preempted") == logged(home / "unbroken")
    print(next(line for line in log.splitlines() if "Resuming from step" in line))
    print("Two tasks were preempted and requeued, and ended with the weights and the log of the unbroken run.")


if __name__ == "__main__":
    if sys.argv[1:] != ["--apart"]:
        # glibc resolves no name for Slurm while 127.0.0.1 is the only address.
        network = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && hostname localhost"
        inside = f'{network} && exec "$0" -m tests.launch.real_slurm --apart'
        os.execvp("unshare", ["unshare", "--net", "--uts", "sh", "-c", inside, sys.executable])
    os.chdir(ROOT)
    os.environ |= {"PYTHON": sys.executable, "JAX_PLATFORMS": "cpu"}
    (ROOT / "runs").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="slurm-", dir=ROOT / "runs") as folder:
        main(Path(folder))
