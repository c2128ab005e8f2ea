#!/usr/bin/env bash
# The batch script of slurm.sh: MAX_RESTARTS COMMAND... Slurm runs a copy of it, so it sources nothing.

max_restarts=$1
shift

# The job ends when this shell does, so it must outlast the tasks' save.
trap : TERM
# Some versions of srun do not take this over from the job.
[[ -z $SLURM_CPUS_PER_TASK ]] || export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK
# No task is killed because another has ended: it may be saving, and its status would hide the cause.
srun --kill-on-bad-exit=0 --wait=0 "$@"
status=$?

# Only a run that SIGTERM stopped can go on. If the job is no longer running, Slurm has dealt with it:
# it requeues a preempted job itself, and a cancelled one must stay cancelled.
if ((status == 143)) && [[ $(scontrol show job "$SLURM_JOB_ID") == *JobState=RUNNING* ]]; then
  if ((${SLURM_RESTART_COUNT:-0} < max_restarts)); then
    scontrol requeue "$SLURM_JOB_ID"
  else
    echo "Not requeued after $max_restarts restarts. Submit the same command to resume." >&2
  fi
fi
exit "$status"
