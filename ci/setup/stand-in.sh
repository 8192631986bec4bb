#!/usr/bin/env bash
# The system that ci/nixpkgs-stand-in/ is made of, as VENV/stand-in: Debian 13's glibc, Python and
# shell tools, and nixpkgs' versions of our Python libraries. Like Nix's, none of them is the host's.
# shellcheck source=ci/setup/common.sh
. "$(dirname "$0")/common.sh"

packages=(
    bash coreutils hyperfine libc6-dev libjemalloc-dev libmimalloc3 libpython3.13 liburing-dev
    patchelf pv python3.13
)
pins=$root/ci/nixpkgs-python.txt

unpack() {
    unpack_debian "$(dpkg --print-architecture)" "${packages[@]}" "$1"
    # nixpkgs keeps these links, so -ldl and -pthread make a program need its glibc.
    ln --symbolic libdl.so.2 "$1/root/usr/lib/$(uname -m)-linux-gnu/libdl.so"
    ln --symbolic libpthread.so.0 "$1/root/usr/lib/$(uname -m)-linux-gnu/libpthread.so"
    wrap_unpacked "$1" patchelf
    wrap_unpacked "$1" python3.13
    rm "$1/root/usr/lib/python3.13/sitecustomize.py" # a link into /etc
    PYTHONHOME=$1/root/usr "$1/python3.13" -m compileall -q "$1/root/usr/lib/python3.13" &
    python -m pip install --quiet --disable-pip-version-check --no-warn-conflicts --no-compile \
        --only-binary :all: --python-version 3.13 --target "$1/libraries" --requirement "$pins"
    wait $!
}

folder=$(cached "stand-in-$(cat "$0" "$pins" | cksum | cut -d ' ' -f 1)" unpack)
ln --symbolic --force --no-dereference "$folder" "$venv/stand-in"
# The counting plugin is built for that glibc, so it needs a QEMU that runs on it.
"$root/ci/setup/machines.sh"
