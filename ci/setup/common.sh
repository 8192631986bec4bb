# shellcheck shell=bash
# Shared by the set-up steps. Each step is quick when it has nothing to do, and can be run alone.
set -euo pipefail
shopt -s inherit_errexit

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/bytelab
venv=${VENV:-$root/.venv}
PATH=$venv/bin:$PATH

say() { printf 'setup: %s\n' "$*" >&2; }

die() {
    say "$@"
    exit 1
}

have() { command -v "$1" >/dev/null; }

# at_least VERSION MINIMUM
at_least() { printf '%s\n' "$2" "$1" | sort --check=quiet --version-sort; }

# cached NAME COMMAND...: run `COMMAND... FOLDER` unless an earlier clone has finished doing so,
# and print FOLDER.
cached() {
    local folder=$cache/tools/$1
    shift
    mkdir -p "$cache/tools"
    (
        flock 9
        if [[ ! -e $folder/.complete ]]; then
            rm -rf "$folder"
            "$@" "$folder" >&2 9>&-
            touch "$folder/.complete"
        fi
    ) 9>"$folder.lock"
    printf '%s\n' "$folder"
}

# expose PROGRAM...: put programs on the lab's search path.
expose() { ln --symbolic --force --target-directory="$venv/bin" "$@"; }
