#!/usr/bin/env bash
# Usage: packages.sh LIST...
# Install what is missing of ci/packages/LIST.txt. Where that cannot be done, say what is missing
# and go on: the lab skips, with the reason, what it has no tool for.
# shellcheck source=ci/setup/common.sh
. "$(dirname "$0")/common.sh"

# The program that shows a package to be there, where the two names differ.
declare -A program=(
    [build-essential]=cc [chromium-driver]=chromedriver
    [gcc-aarch64-linux-gnu]=aarch64-linux-gnu-gcc [linux-perf]=perf [musl-tools]=musl-gcc
    [python3-venv]=python3
    [qemu-system-x86]=qemu-system-x86_64 [qemu-user]=qemu-aarch64 [util-linux]=taskset
)

listed() {
    local list
    for list; do
        sed -e 's/#.*//' -e '/^\s*$/d' "$root/ci/packages/$list.txt"
    done | sort -u
}

report_without_apt() {
    local package missing=()
    for package; do
        case $package in
        ca-certificates) ;;
        *-dev | *-dev-* | linux-source-*) say "cannot tell whether you have Debian's $package" ;;
        *) have "${program[$package]:-$package}" || missing+=("${program[$package]:-$package}") ;;
        esac
    done
    ((${#missing[@]} == 0)) || say "missing, to install with your package manager: ${missing[*]}"
}

# Ubuntu ships perf with each kernel.
local_name() {
    if [[ $1 == linux-perf ]] && [[ $(dpkg-query --show --showformat '${Maintainer}' apt) == *Ubuntu* ]]; then
        echo "linux-tools-$(uname -r)"
    else
        echo "$1"
    fi
}

installed() { [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$1" 2>/dev/null) == installed* ]]; }

offered() { apt-get --simulate install "$1" &>/dev/null; }

install_with_apt() {
    local package missing=() available=() as_root=()
    for package; do
        package=$(local_name "$package")
        installed "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    say "system packages to install: ${missing[*]}"
    if [[ $(id -u) != 0 ]]; then
        as_root=(sudo)
        if ! have sudo || ! sudo true; then
            say "going on without them. As root: apt-get install ${missing[*]}"
            return
        fi
    fi
    local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    "${apt[@]}" update || say "some package lists could not be refreshed; using those at hand"
    for package in "${missing[@]}"; do
        if offered "$package"; then
            available+=("$package")
        else
            say "apt does not offer $package here: what needs it will be skipped"
        fi
    done
    ((${#available[@]} == 0)) || "${apt[@]}" install --no-install-recommends "${available[@]}" >/dev/null
}

names=$(listed "$@")
[[ $names ]] || exit 0
mapfile -t packages <<<"$names"
if have apt-get; then
    install_with_apt "${packages[@]}"
else
    report_without_apt "${packages[@]}"
fi
