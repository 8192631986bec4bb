#!/usr/bin/env bash
# Usage: venv.sh [EXTRA...]
# The virtual environment, with the lab installed in place and these extras of pyproject.toml.
# shellcheck source=ci/setup/common.sh
. "$(dirname "$0")/common.sh"

minimum=$(sed -n 's/^requires-python = ">=\(.*\)"/\1/p' "$root/pyproject.toml")

interpreter() {
    local python version
    for python in python3 python3.{14..11}; do
        version=$("$python" -c 'import platform; print(platform.python_version())' 2>/dev/null) || continue
        if at_least "$version" "$minimum"; then
            echo "$python"
            return
        fi
    done
    die "missing: Python $minimum or later"
}

if [[ ! -e $venv/bin/pip || ! -x $venv/bin/python ]]; then
    python=$(interpreter)
    say "creating $venv"
    "$python" -m venv "$venv"
fi

exec 9<"$venv"
flock 9
state="$root $(cksum <"$root/pyproject.toml")"
stale=0
for part in lab "$@"; do
    [[ $(cat "$venv/.installed-$part" 2>/dev/null) == "$state" ]] || stale=1
done
((stale)) || exit 0

extras=$(tr ' ' , <<<"$*")
say "installing the lab${extras:+ with [$extras]} into $venv"
cd "$root"
"$venv/bin/python" -m pip install --quiet --disable-pip-version-check --editable ".${extras:+[$extras]}"
for part in lab "$@"; do
    printf '%s\n' "$state" >"$venv/.installed-$part"
done
