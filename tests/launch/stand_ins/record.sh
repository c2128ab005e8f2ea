# shellcheck shell=bash
# Sourced by each stand-in: writes its name and arguments to the next free $WORLD/calls/N.
set -C
for ((call = 0; ; call++)); do
  [[ -e $WORLD/calls/$call ]] || ! printf '%s\0' "${0##*/}" "$@" 2>/dev/null >"$WORLD/calls/$call" || break
done
set +C

# Prints the first line of a script of answers, and drops it unless it is the last.
next_answer() {
  local first rest
  { read -r first && read -r -d '' rest; } <"$1" || true
  [[ -z $rest ]] || echo "$rest" >"$1"
  echo "$first"
}
