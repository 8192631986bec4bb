#!/usr/bin/env bash
# The emulated AArch64 machine of tests/machines/, unpacked into the cache and linked as
# VENV/machine-aarch64: Debian 13 for arm64 as root/, and in host/ the QEMU that boots it.
# shellcheck source=ci/setup/common.sh
. "$(dirname "$0")/common.sh"

python=3.13 # Debian 13's
packages=(
    base-files bash binutils busybox-static coreutils dash diffutils findutils gcc git grep gzip
    hyperfine libc-bin libc6-dev liburing-dev linux-image-arm64 linux-perf make mawk procps pv
    python3 sed strace tar util-linux
)
libraries=$(sed -n '/^dependencies = /,/^]/s/^ *"\(.*\)",$/\1/p' "$root/pyproject.toml")

# No maintainer script runs, so this does what theirs would.
configure() {
    ln -sf mawk "$1/usr/bin/awk"
    ln -sf gcc "$1/usr/bin/cc"
    printf '%s\n' root:x:0:0::/root:/bin/bash nobody:x:65534:65534::/:/bin/false >"$1/etc/passwd"
    printf '%s\n' root:x:0: nogroup:x:65534: >"$1/etc/group"
    echo '127.0.0.1 localhost emulated' >"$1/etc/hosts"
}

unpack() {
    unpack_debian "$(dpkg --print-architecture)" qemu-system-arm "python$python" "$1/host"
    wrap_unpacked "$1/host" qemu-system-aarch64 -L "$1/host/root/usr/share/qemu"
    wrap_unpacked "$1/host" "python$python" -I
    ln -s host/qemu-system-aarch64 "$1"
    ln -s "host/python$python" "$1/host-python"

    unpack_debian arm64 "${packages[@]}" "$1"
    configure "$1/root"
    local site=$1/root/usr/local/lib/python$python/dist-packages
    python -m pip install --quiet --disable-pip-version-check --no-warn-conflicts --no-compile \
        --only-binary :all: --python-version "$python" --target "$site" \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
        --requirement <(echo "$libraries") hypothesis pytest
    # Bytecode is the same on every architecture, and far quicker to make here.
    "$1/host-python" -m compileall -qq -x /tests/ -s "$1/root" -p / \
        "$site" "$1/root/usr/lib/python$python"
}

folder=$(cached "machine-aarch64-$(cksum <<<"${packages[*]} $libraries" | cut -d ' ' -f 1)" unpack)
ln --symbolic --force --no-dereference "$folder" "$venv/machine-aarch64"
