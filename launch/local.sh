#!/usr/bin/env bash
# Runs maze-jax as several CPU processes on this machine, joined over loopback.
#
#   local.sh [OPTION...] --config=FILE[:preset] [--config.KEY=VALUE...] [--workdir=DIR]
#   local.sh [OPTION...] VERB [FLAG...]      for eval, predict and generate
#
#   --processes=N   default 2
#   --devices=N     CPU devices in each process (default 1)
#   --port=PORT     the coordinator's port (default: a free one)
#   --dry-run       print the commands
#
# $PYTHON names the interpreter. Ctrl-C or SIGTERM makes the run save and stop.

# shellcheck source=launch/common.sh
source "$(dirname "$0")/common.sh"

processes=2 devices=1 port=''
parse 'processes devices port ANY' "$@"
need_number 1 processes devices
[[ ${passed[0]} == [!-]* ]] || need config
command -v "$PYTHON" >/dev/null || refuse "cannot find the program $PYTHON"
port=${port:-$("$PYTHON" -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')}
need_number 1 port
((port < 65536)) || refuse "--port must be below 65536"

forward_signals
for ((id = 0; id < processes; id++)); do
  [[ -z $stopped ]] || break
  command=(env JAX_PLATFORMS=cpu "JAX_NUM_CPU_DEVICES=$devices" "$PYTHON" -m maze_jax.main "${passed[@]}"
    "--coordinator=127.0.0.1:$port" "--num_processes=$processes" "--process_id=$id")
  if [[ $dry_run ]]; then
    quote "${command[@]}"
  else
    "${command[@]}" &
    pids+=($!)
  fi
done

failure=0
for id in "${!pids[@]}"; do
  await "${pids[id]}" || {
    status=$?
    [[ $stopped ]] || say "process $id exited with status $status"
    ((failure)) || failure=$status
  }
done
# The children report the SIGTERM that they were sent, whatever stopped this script.
((failure != 143)) || failure=${stopped:-143}
exit "$failure"
