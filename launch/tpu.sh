#!/usr/bin/env bash
# Trains on a Cloud TPU VM or pod slice.
#
#   tpu.sh VERB --name=NAME --zone=ZONE [--project=PROJECT] [--dry-run]
#
#   create    --type=v5litepod-16 [--runtime=IMAGE] [--with=GCLOUD_FLAG...]
#   install   copy this checkout to every worker, and install it
#   run       --config=FILE[:preset] [--config.KEY=VALUE...] --workdir=gs://BUCKET/RUN
#             start or resume on every worker, and return (--mounted allows a path on a shared mount)
#   logs      [--worker=N] [--lines=N]: follow every worker's log, or print its last N lines
#   status    a line for each worker: running, idle, or its exit status
#   stop      save and stop
#   delete    delete the TPU

# shellcheck source=launch/common.sh
source "$(dirname "$0")/common.sh"

name='' zone='' project='' type='' runtime='' worker=all lines=''
parse 'name zone project type runtime worker lines with mounted' "$@"
need_verb create install run logs status stop delete
need name zone
[[ $verb == run || ${#passed[@]} == 0 ]] || refuse "${passed[0]%%=*} is a flag of run, not of $verb"
[[ $verb == create || ${#with[@]} == 0 ]] || refuse "--with is a flag of create, not of $verb"
where=("--zone=$zone" ${project:+"--project=$project"})
# Paths on a worker are relative to its home folder.
code=.maze-jax/code
agent=$code/launch/remote/worker.sh

tpu_vm() {
  need_program gcloud
  run gcloud compute tpus tpu-vm "$@" "${where[@]}"
}

on() { tpu_vm ssh "$name" "--worker=$1" "--command=$2"; }

case $verb in
  create)
    need type
    need_key_in_agent "$type"
    runtime=${runtime:-$(runtime_for "$type")}
    tpu_vm create "$name" "--accelerator-type=$type" "--version=$runtime" "${with[@]}"
    ;;
  install)
    make_scratch
    [[ $dry_run ]] || pack >"$scratch/maze-jax.tgz"
    tpu_vm scp "$scratch/maze-jax.tgz" "$name:maze-jax.tgz" --worker=all
    on all "tar -xzOf maze-jax.tgz ./launch/remote/worker.sh >maze-jax.sh && bash maze-jax.sh install"
    ;;
  run)
    need_cloud_run
    on all "$(quote bash "$agent" start "${passed[@]}" --distributed)"
    ;;
  logs) # Process 0 writes the progress, and it need not be worker 0.
    [[ $worker == all ]] || need_number 0 worker
    # shellcheck disable=SC2128 # It takes our `run` for that of Bats, which makes $lines an array.
    [[ -z $lines ]] || need_number 1 lines
    on "$worker" "tail -n ${lines:-50 -F} .maze-jax/log"
    ;;
  status) on all "if [ -e $agent ]; then bash $agent status; else echo \"\$(hostname) idle\"; fi" ;;
  stop) on all "bash $agent stop" ;;
  delete) tpu_vm delete "$name" --quiet ;;
esac
