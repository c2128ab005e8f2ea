#!/usr/bin/env bash
# Submits a run to Slurm, one process a GPU. It saves before the time limit or a preemption, and is requeued.
#
#   slurm.sh [OPTION...] --config=FILE[:preset] [--config.KEY=VALUE...] --workdir=DIR
#
#   --nodes=N          default 1
#   --gpus=N           on each node (default 1)
#   --cpus=N           for each GPU; XLA compiles on these (default 8)
#   --memory=SIZE      for each CPU, in Slurm's format (default 4G)
#   --platform=NAME    the job fails unless JAX finds this one (default cuda)
#   --time=LIMIT       of each attempt, in Slurm's format (default 4:00:00)
#   --grace=SECONDS    stop and save this long before the limit (default 300)
#   --max-restarts=N   default 20
#   --name=NAME        the job's name; its log is NAME-JOBID.log (default maze-jax)
#   --with=FLAG        a further flag of sbatch, such as --with=--partition=gpu; repeatable
#   --dry-run          print the command
#
# Every node must see $PYTHON, the current folder and --workdir.

# shellcheck source=launch/common.sh
source "$(dirname "$0")/common.sh"

nodes=1 gpus=1 cpus=8 memory=4G platform=cuda time=4:00:00 grace=300 max_restarts=20 name=maze-jax
parse 'nodes gpus cpus memory platform time grace max-restarts name with' "$@"
no_words
need config workdir memory platform time name
need_number 1 nodes gpus cpus grace
need_number 0 max_restarts
case $workdir/ in
  /tmp/* | /var/tmp/* | /dev/shm/*) refuse "all nodes must share --workdir, but each has its own $workdir" ;;
esac
need_program "$PYTHON"
need_program sbatch
check_config

# Slurm refuses two ways of asking for memory, or for CPUs, so a --with that asks replaces ours.
wanted=()
[[ " ${with[*]}" == *" --cpus-per-"* ]] || wanted+=("--cpus-per-task=$cpus")
[[ " ${with[*]}" == *" --mem"[=-]* ]] || wanted+=("--mem-per-cpu=$memory")

# Without JAX_PLATFORMS, JAX would fall back on the CPUs while the job holds its GPUs.
platforms=$platform,cpu # Host callbacks need the second.
[[ $platform != cpu ]] || platforms=cpu
# Not --gpus-per-task, which hides a node's other GPUs: JAX picks one by the task's local rank.
# The signal goes to the tasks themselves, since srun kills them if it gets a SIGTERM.
run sbatch "--job-name=$name" "--nodes=$nodes" "--ntasks=$((nodes * gpus))" "--ntasks-per-node=$gpus" \
  "--gpus-per-node=$gpus" "--time=$time" "--signal=TERM@$grace" --requeue --output=%x-%j.log --open-mode=append \
  "${wanted[@]}" "${with[@]}" "$root/launch/remote/job.sh" "$max_restarts" env "JAX_PLATFORMS=$platforms" \
  "$PYTHON" -m maze_jax.main "${passed[@]}" --distributed --cluster=slurm
