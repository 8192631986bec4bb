#!/usr/bin/env bash
# What the emulated x86-64 machines of tests/machines/ boot: Debian 13's kernel and QEMU, unpacked
# into the cache and linked as VENV/machine-x86_64. Their root is this machine's own.
# shellcheck source=ci/setup/common.sh
. "$(dirname "$0")/common.sh"

unpack() {
    unpack_debian amd64 busybox-static linux-image-amd64 qemu-system-x86 "$1"
    wrap_unpacked "$1" qemu-system-x86_64 -L "$1/root/usr/share/qemu" -L "$1/root/usr/share/seabios"
}

folder=$(cached machine-x86_64 unpack)
ln --symbolic --force --no-dereference "$folder" "$venv/machine-x86_64"
