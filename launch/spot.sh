#!/usr/bin/env bash
# Trains on queued spot TPUs: asks for them, installs, runs, does so again after each preemption,
# and gives them back at the end. It must keep running, so start it on a machine that stays on.
#
#   spot.sh run --name=NAME --zone=ZONE --type=v5litepod-16 [OPTION...]
#       --config=FILE[:preset] [--config.KEY=VALUE...] --workdir=gs://BUCKET/RUN
#   spot.sh delete --name=NAME --zone=ZONE [--project=PROJECT]
#
#   --project=PROJECT
#   --runtime=IMAGE    default: by type
#   --max-restarts=N   default 20
#   --poll=SECONDS     default 60
#   --mounted          --workdir is a path on a mount that all workers share
#   --with=FLAG        a further flag of `gcloud compute tpus queued-resources create`; repeatable
#   --dry-run          print the commands of a run that is never preempted

# shellcheck source=launch/common.sh
source "$(dirname "$0")/common.sh"

name='' zone='' project='' type='' runtime='' max_restarts=20 poll=60
parse 'name zone project type runtime max-restarts poll with mounted' "$@"
need_verb run delete
need name zone
where=("--zone=$zone" ${project:+"--project=$project"})
patience=10 # Polls in a row that may go unanswered.
restarts=0 silences=0 started=''

queue() { run gcloud compute tpus queued-resources "$1" "$name" "${where[@]}" "${@:2}"; }
tpu() { "$BASH" "$root/launch/tpu.sh" "$@" "--name=$name" "${where[@]}" ${dry_run:+--dry-run}; }
request() { queue create "--node-id=$name" "--accelerator-type=$type" "--runtime-version=$runtime" --spot "${with[@]}"; }
release() { queue delete --force --quiet; }
start() { tpu run "${passed[@]}" ${mounted:+--mounted}; }

leave() {
  say "$name may still exist and be billed. The same command takes it up again; 'spot.sh delete' gives it back"
  exit "$1"
}

finish() {
  tpu logs --lines=30 || true
  release || leave 3
  exit "$1"
}

restart() {
  started='' silences=0
  if ((++restarts > max_restarts)); then
    say "$1; giving up after $max_restarts restarts"
    [[ $state == ACTIVE ]] || exit 3
    finish 3
  fi
  say "$1; restart $restarts of $max_restarts"
}

# One look at a slice that is up.
tend() {
  local states status=0
  if ! states=$(tpu status | awk '{ printf " %s ", $NF }'); then
    ((++silences >= patience)) || return 0
    restart "the workers do not answer"
    release || true
    return
  fi
  silences=0
  if [[ -z $started ]]; then
    { [[ $states == *" running "* ]] || tpu install; } && start || status=$?
    if ((status == 0)); then
      started=1
      say "started; follow it with: $(quote launch/tpu.sh logs "--name=$name" "${where[@]}")"
    elif [[ $status == 2 && $states == *" running "* ]]; then
      exit 2 # Another run has the slice, so it is not ours to delete.
    else
      restart "could not install or start"
    fi
    return
  fi
  # Status 3 is a NaN or a lost host. Only in the second case was some worker killed or rebooted.
  case $states in
    *" running "*) ;;
    *" 2 "*) finish 2 ;;
    *" idle "* | *" "[12][0-9][0-9]" "*) restart "a worker was stopped" ;;
    *[1-9]*) finish 3 ;;
    *" 0 "*) finish 0 ;;
  esac
}

if [[ $verb == delete ]]; then
  need_program gcloud
  release
  exit
fi
need type
need_number 0 max_restarts poll
need_cloud_run
runtime=${runtime:-$(runtime_for "$type")}
need_program gcloud
need_key_in_agent "$type"
if [[ $dry_run ]]; then
  request
  tpu install
  start
  tpu status
  finish 0
fi

make_scratch
trap 'leave 130' INT
trap 'leave 143' TERM
errors=0 refusals=0 last=''
while true; do
  if state=$(queue describe '--format=value(state.state)' 2>"$scratch/error"); then
    errors=0
  elif grep -q NOT_FOUND "$scratch/error"; then
    errors=0 state=ABSENT
  else
    state=UNKNOWN
    cat "$scratch/error" >&2
    ((++errors < patience)) || leave 3
  fi
  [[ $state == "$last" ]] || say "$name is $state"
  last=$state
  case $state in
    ABSENT)
      [[ -z $started ]] || restart "the request is gone"
      request || leave 3
      ;;
    SUSPENDED | FAILED) # Such a request never comes back, and it keeps its name and quota.
      if release; then restart "the capacity was lost"; else ((++refusals < patience)) || leave 3; fi
      ;;
    ACTIVE) tend ;;
  esac
  sleep "$poll" &
  wait $!
done
