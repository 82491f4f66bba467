# shellcheck shell=bash
# Shared by quickstart, .ci/run and the scripts in this folder.

say() {
    printf '%s\n' "$*" >&2
}

die() {
    say "${0##*/}: $*"
    exit 1
}

# Outside the checkout, so that every clone reuses what is in it.
cache_dir() {
    realpath -m "${VESPER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/vesper}"
}

# Runs a command with its output appended to a log, and shows the log's end if it fails.
logged() {
    local log=$1
    shift
    "$@" >>"$log" 2>&1 && return
    tail -n 40 "$log" >&2
    die "'$1' failed. The whole output is in $log."
}
