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

# Prints the path of the machine's micromamba, or of one that it fetches into the cache.
find_micromamba() {
    local scripts home python
    command -v micromamba && return
    scripts=$(dirname "${BASH_SOURCE[0]}")
    home=$(cache_dir)/micromamba
    if [[ ! -x $home/bin/micromamba ]]; then
        python=$("$scripts/python-with" py-rattler==0.30.0) && "$python" "$scripts/fetch_micromamba.py" "$home" >&2 ||
            return
    fi
    echo "$home/bin/micromamba"
}
