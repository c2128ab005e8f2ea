#!/usr/bin/env bash
# Trains the presets of configs/paper.py that are not done yet, and prints the paper's tables.
#
#   reproduce.sh [OPTION...] [--config.KEY=VALUE...] [PRESET or 'PATTERN'...]      default: all presets
#
#   --out=DIR         holds a folder and a log for each run (default runs/paper)
#   --data-root=DIR   the released datasets; without it, each run generates sets of the same size
#   --seeds=1,2,3     a run for each seed, in PRESET-seedS (default: the published seed, in PRESET)
#   --jobs=N          runs at once, which may share one GPU (default 1)
#   --dry-run         print the commands
#
# $PYTHON names the interpreter. The same command resumes what is unfinished.

# shellcheck source=launch/common.sh
source "$(dirname "$0")/common.sh"

out=runs/paper data_root='' seeds='' jobs=1
parse 'out data-root seeds jobs' "$@"
need out
need_number 1 jobs
for flag in "${passed[@]}"; do
  [[ $flag == --config.* ]] || refuse "${flag%%=*} is not an option of this script"
done
[[ $out != *://* ]] || refuse "--out must be a local folder, since it holds the logs"
[[ $out != \~/* ]] || out=$HOME/${out#\~/}
[[ -z $data_root ]] || passed+=("--config.data.root=$data_root")
command -v "$PYTHON" >/dev/null || refuse "cannot find the program $PYTHON"
plan=$("$PYTHON" "$root/launch/plan.py" "$out" "$seeds" "${words[@]}" "${passed[@]}")
[[ $dry_run ]] || mkdir -p -- "$out" 2>/dev/null || refuse "cannot make the folder $out"

# Otherwise the first process takes most of the GPU's memory.
sharing=()
((jobs == 1)) || sharing=(env XLA_PYTHON_CLIENT_PREALLOCATE=false)
names=() failures=()

# Waits until at most so many runs are live. Bash 3.2 has no `wait -n`.
wait_for_room() {
  local slot
  while ((${#pids[@]} > $1)); do
    sleep 0.2 || true
    for slot in "${!pids[@]}"; do
      ! kill -0 "${pids[slot]}" 2>/dev/null || continue
      if wait "${pids[slot]}"; then
        say "${names[slot]}: finished"
      else
        say "${names[slot]}: exit status $?; see $out/${names[slot]}.log"
        failures+=("${names[slot]}")
      fi
      unset "pids[slot]"
    done
  done
}

forward_signals
while read -r state name preset seed; do
  if [[ $state == 'done' ]]; then
    say "$name: done already"
    continue
  fi
  wait_for_room $((jobs - 1))
  [[ -z $stopped ]] || break
  command=("${sharing[@]}" "$PYTHON" -m maze_jax.main "--config=$root/configs/paper.py:$preset" "${passed[@]}"
    ${seed:+"--config.seed=$seed"} "--workdir=$out/$name")
  if [[ $dry_run ]]; then
    quote "${command[@]}"
  else
    say "$name: training"
    "${command[@]}" </dev/null >>"$out/$name.log" 2>&1 &
    pids[${#names[@]}]=$!
    names+=("$name")
  fi
done <<<"$plan"
wait_for_room 0

if [[ $stopped ]]; then
  say "stopped; run the same command to resume"
  exit "$stopped"
fi
status=0
run "$PYTHON" -m maze_jax.main report "$out" || status=$?
if ((${#failures[@]})); then
  say "failed: ${failures[*]}"
  exit 3
fi
exit "$status"
