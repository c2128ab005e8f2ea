# shellcheck shell=bash
# Sourced by the launch scripts. It keeps to bash 3.2, where `set -u` takes an empty array for an unset one.
set -eo pipefail

root=$(CDPATH='' cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
if [[ -z $PYTHON ]]; then
  PYTHON=$root/.venv/bin/python
  [[ -x $PYTHON ]] || PYTHON=python3
fi
dry_run='' mounted='' config='' workdir='' stopped=''
words=() passed=() with=() pids=()

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

refuse() {
  say "$* (see --help)"
  exit 2
}

# parse 'OPTION...' ARGUMENT...: an --an-option that the script lists sets $an_option, and --with adds to $with.
# Training flags go to $passed and bare words to $words. If ANY is listed, all that is left goes to $passed.
parse() {
  local own=" $1 " flag key value
  shift
  while (($#)); do
    flag=${1%%=*} key=${1%%=*}
    key=${key#--}
    case $1 in
      --noconfig.*=*) refuse "$flag takes no value" ;;
      --noconfig.*) passed+=("--${1#--no}=false") && shift && continue ;;
      --config.*) [[ $1 == *=* || ${2:---} != --* ]] || { passed+=("$1=true") && shift && continue; } ;;
      -h | --help) sed -n '2,/^$/s/^# \{0,1\}//p' "$0" && exit 0 ;;
      --dry-run) dry_run=1 && shift && continue ;;
      --json) passed+=("$1") && shift && continue ;;
      --mounted) [[ $own != *" mounted "* ]] || { mounted=1 && shift && continue; } ;;
    esac
    case $flag in
      --config | --config.* | --workdir | --heartbeat_timeout) key='' ;;
      *)
        if [[ $flag != --?* || $key == *[!a-z-]* || $key == mounted || $own != *" $key "* ]]; then
          if [[ $own == *" ANY "* ]]; then
            passed+=("$1")
          else
            [[ $1 != -* ]] || refuse "unknown option $flag"
            words+=("$1")
          fi
          shift && continue
        fi
        ;;
    esac
    if [[ $1 == *=* ]]; then
      value=${1#*=}
    else
      (($# > 1)) || refuse "$flag needs a value"
      value=$2 && shift
    fi
    shift
    case $key in
      '') passed+=("$flag=$value") ;;
      with) with+=("$value") ;;
      *) eval "${key//-/_}=\$value" ;;
    esac
    case $flag in
      --config) config=$value ;;
      --workdir) workdir=$value ;;
    esac
  done
}

need() {
  local key
  for key; do [[ ${!key} ]] || refuse "--${key//_/-} is required"; done
}

# need_number LEAST VARIABLE...
need_number() {
  local least=$1 key pattern='^(0|[1-9][0-9]{0,8})$'
  shift
  for key; do
    if ! [[ ${!key} =~ $pattern ]] || ((${!key} < least)); then
      refuse "--${key//_/-} is '${!key}', but must be a whole number from $least"
    fi
  done
}

need_program() {
  [[ $dry_run ]] || command -v "$1" >/dev/null || refuse "cannot find the program $1"
}

no_words() {
  ((${#words[@]} == 0)) || refuse "unexpected argument '${words[0]}'"
}

# Sets $verb to the one bare word, which must be among the arguments.
need_verb() {
  for verb; do
    if [[ $verb == "${words[0]}" ]]; then
      words=("${words[@]:1}")
      no_words
      return
    fi
  done
  refuse "give one of these verbs: $*"
}

# Refuses a bad preset or override now rather than after hours in a queue, if maze-jax is installed here.
check_config() {
  local message status=0
  message=$("$PYTHON" -c '
import sys
from maze_jax import config, errors, main
try:
    flags = main.parse(sys.argv[1:])
    config.load_config(flags.config, flags.overrides)
except errors.InputError as error:
    print(error)
    sys.exit(2)' "${passed[@]}" 2>/dev/null) || status=$?
  ((status != 2)) || { say "$message" && exit 2; }
}

# A cloud host sees only its copy of the checkout, and its own disk is neither shared nor kept.
need_cloud_run() {
  need config workdir
  local file=$config
  [[ $file != *.py:* ]] || file=${file%.py:*}.py
  if [[ $file == /* || $file == ../* || ! -f $root/$file ]]; then
    refuse "--config must name a file by its path inside the checkout, such as configs/seq.py"
  fi
  if [[ $workdir != gs://?* ]] && ! [[ $workdir == /* && $mounted ]]; then
    refuse "all hosts must share --workdir: give gs://BUCKET/RUN, or --mounted and an absolute path on a shared mount"
  fi
  (cd "$root" && check_config)
}

# Writes the checkout as a tar stream, without hidden entries, runs and builds.
pack() (
  cd "$root"
  entries=()
  for entry in *; do
    case $entry in runs | dist | venv) ;; *) entries+=("./$entry") ;; esac
  done
  COPYFILE_DISABLE=1 tar -czf - --exclude=__pycache__ "${entries[@]}"
)

make_scratch() {
  scratch=$(mktemp -d "${TMPDIR:-/tmp}/maze-jax.XXXXXX")
  trap 'rm -rf "$scratch"' EXIT
}

# Prints the words so that a POSIX shell reads them back unchanged.
quote() {
  local word line='' mark="'" escaped="'\\''"
  for word; do
    if [[ -z $word || $word == *[!A-Za-z0-9_./:=,@%+-]* ]]; then
      word=$mark${word//$mark/$escaped}$mark
    fi
    line+=" $word"
  done
  printf '%s\n' "${line# }"
}

run() {
  if [[ $dry_run ]]; then quote "$@"; else "$@"; fi
}

# Passes the first Ctrl-C, SIGTERM or hang-up on to $pids, and keeps its exit status in $stopped.
forward_signals() {
  trap 'stop_children 129' HUP
  trap 'stop_children 130' INT
  trap 'stop_children 143' TERM
}

# Always SIGTERM: a terminal sends Ctrl-C to the children too, and after a second one they would not save.
stop_children() {
  [[ -z $stopped ]] || return 0
  stopped=$1
  kill -TERM "${pids[@]}" 2>/dev/null || true
}

# A child's exit status. A trapped signal cuts a plain `wait` short.
await() {
  while kill -0 "$1" 2>/dev/null; do wait "$1" || true; done
  wait "$1"
}

# gcloud will not reach several workers at once if an SSH agent holds keys, but not gcloud's own.
# That must be found before the slice is billed. Up to a size of 8, a slice has one worker.
need_key_in_agent() {
  local size=${1##*-} key=$HOME/.ssh/google_compute_engine held fingerprint=''
  [[ -z $dry_run && $size =~ ^[1-9][0-9]*$ ]] && ((size > 8)) && held=$(ssh-add -l 2>/dev/null) || return 0
  read -r _ fingerprint _ < <(ssh-keygen -lf "$key" 2>/dev/null) ||
    refuse "gcloud has no SSH key yet: run $(quote ssh-keygen -f "$key"), and then $(quote ssh-add "$key")"
  [[ $held == *"$fingerprint"* ]] || refuse "the SSH agent lacks gcloud's key: run $(quote ssh-add "$key")"
}

# The TPU software image for an accelerator type.
runtime_for() {
  case $1 in
    v4-*) echo tpu-ubuntu2204-base ;;
    v5litepod-*) echo v2-alpha-tpuv5-lite ;;
    v5p-*) echo v2-alpha-tpuv5 ;;
    v6e-*) echo v2-alpha-tpuv6e ;;
    *) refuse "--type=$1 is not v4-N, v5litepod-N, v5p-N or v6e-N: give --runtime, or use gke.sh for TPU7x and later" ;;
  esac
}
