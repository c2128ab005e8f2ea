#!/usr/bin/env bash
# What tpu.sh runs on each worker: install | start FLAG... | status | stop.
# gcloud repeats a command when its connection drops, so each verb can be repeated.
set -eo pipefail

mkdir -p ~/.maze-jax
cd ~/.maze-jax
verb=$1
shift

if [[ $verb == watch ]]; then # Called by start, whose lock it inherits.
  cd code
  ../venv/bin/python -m maze_jax.main "$@" &
  echo $! >../pid
  status=0
  wait $! || status=$?
  echo "$status" >../status
  exit
fi

# A run holds this lock, which unlike a process id cannot outlive a reboot.
exec 9>lock
running=''
flock -w 0.1 9 || running=1

busy() {
  echo "$(hostname): another run is live; end it with tpu.sh stop" >&2
  exit 2
}

case $verb in
  install)
    [[ -z $running ]] || busy
    rm -rf code
    mkdir code
    tar -xzf ~/maze-jax.tgz -C code
    if [[ ! -x venv/bin/pip ]]; then
      # The image's own Python may be older than 3.11, and uv fetches one without root.
      python3 -m pip install --quiet --upgrade --target=tools uv
      rm -rf venv
      tools/bin/uv venv --quiet --seed --python=3.11 venv
    fi
    cd code
    ../venv/bin/pip install --quiet -c constraints.txt '.[tpu,gcs,parquet,pretrained]'
    ;;
  start)
    if [[ $running ]]; then
      printf '%s\0' "$@" | cmp -s - flags || busy
      exit 0
    fi
    printf '%s\0' "$@" >flags
    rm -f status pid
    # Detached, so that the run outlives the connection.
    setsid bash code/launch/remote/worker.sh watch "$@" </dev/null >>log 2>&1 &
    ;;
  status)
    if [[ $running ]]; then state=running; else state=$(cat status 2>/dev/null) || true; fi
    echo "$(hostname) ${state:-idle}"
    ;;
  stop)
    [[ $running ]] || exit 0
    kill -TERM "$(cat pid)" || true
    flock -w 600 9
    ;;
esac
