#!/usr/bin/env bash
# Usage: libraries.sh nixpkgs|lowest
# Other versions of our Python libraries, as VENV/libraries-NAME for PYTHONPATH: those of nixpkgs,
# or the lowest that pyproject.toml admits.
# shellcheck source=ci/setup/common.sh
. "$(dirname "$0")/common.sh"

name=$1
if [[ $name == nixpkgs ]]; then
    pins=$(grep -v '^#' "$root/ci/nixpkgs-python.txt")
else
    pins=$(sed -n '/^dependencies = /,/^]/s/^ *"\(.*\)>=\(.*\)",$/\1==\2/p' "$root/pyproject.toml")
fi

fetch() {
    say "installing the $name versions of the Python libraries into $1"
    python -m pip install --quiet --disable-pip-version-check --no-warn-conflicts --no-compile \
        --only-binary :all: --target "$1" --requirement <(echo "$pins")
}

folder=$(cached "libraries-$name-$(cksum <<<"$pins $(python --version)" | cut -d ' ' -f 1)" fetch)
ln --symbolic --force --no-dereference "$folder" "$venv/libraries-$name"
