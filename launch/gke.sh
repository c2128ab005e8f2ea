#!/usr/bin/env bash
# Trains on the TPUs of a GKE cluster through XPK, which restarts the run after a preemption.
#
#   gke.sh run --name=NAME --cluster=CLUSTER --type=v5litepod-16 [OPTION...]
#       --config=FILE[:preset] [--config.KEY=VALUE...] --workdir=gs://BUCKET/RUN
#   gke.sh delete --name=NAME --cluster=CLUSTER [--zone=ZONE] [--project=PROJECT]
#
#   --zone=ZONE, --project=PROJECT   default: gcloud's
#   --max-restarts=N   default 10
#   --grace=SECONDS    how long an evicted pod has to save (default 120)
#   --image=IMAGE      the base image, with Python 3.11 or later (default python:3.11)
#   --mounted          --workdir is a path on a volume that all pods share
#   --with=FLAG        a further flag of xpk, such as --with=--priority=high; repeatable
#   --dry-run          print the command

# shellcheck source=launch/common.sh
source "$(dirname "$0")/common.sh"

name='' cluster='' zone='' project='' type='' max_restarts=10 grace=120 image=python:3.11
parse 'name cluster zone project type max-restarts grace image with mounted' "$@"
need_verb run delete
need name cluster

workload() {
  need_program xpk
  run xpk workload "$1" "--workload=$name" "--cluster=$cluster" ${zone:+"--zone=$zone"} \
    ${project:+"--project=$project"} "${@:2}" "${with[@]}"
}

# XPK pastes the command into YAML, and Kubernetes then rewrites $(NAME) and $$. Byte escapes pass both.
escape() {
  local LC_ALL=C word index byte
  for word; do
    printf " \$'"
    for ((index = 0; index < ${#word}; index++)); do
      byte=${word:index:1}
      case $byte in
        [A-Za-z0-9_./:=,-]) printf %s "$byte" ;;
        *) printf '\\x%02x' $(($(printf %d "'$byte") & 255)) ;;
      esac
    done
    printf "'"
  done
}

if [[ $verb == delete ]]; then
  workload delete
  exit
fi
need type image
need_number 0 max_restarts grace
need_cloud_run
make_scratch
[[ $dry_run ]] || pack | tar -xzf - -C "$scratch"

# With exec, the SIGTERM that XPK passes on reaches Python rather than a shell.
command="python -m pip install --quiet -c constraints.txt '.[tpu,gcs,parquet,pretrained]'"
command+=" && exec python -m maze_jax.main$(escape "${passed[@]}") --distributed"
# XPK restarts on statuses from 127 up, but the survivors of a lost host exit with less.
workload create "--tpu-type=$type" "--base-docker-image=$image" "--script-dir=$scratch" \
  "--max-restarts=$max_restarts" --restart-on-exit-codes=1,3 "--termination-grace-period-seconds=$grace" \
  "--command=$command"
