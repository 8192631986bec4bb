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
    [procps]=pgrep [python3-venv]=python3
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

on_ubuntu() { [[ $(dpkg-query --show --showformat '${Maintainer}' apt) == *Ubuntu* ]]; }

works() { "$1" --version &>/dev/null; }

# Under its own name or as one that a package provides, as libreadline8t64 does libreadline8.
installed() { grep --quiet "^installed .*[ ,]${1}[ ,]" <<<"$known"; }

# Ubuntu's Chromium is a snap, whose packages would replace the chromedriver of GitHub's runners.
needless() {
    case $1 in
    chromium | chromium-driver) works chromedriver ;;
    linux-perf) works perf ;;
    *) false ;;
    esac
}

# The cross compiler conflicts with gcc-multilib, and nothing of the user's may be removed.
offered() { apt-get --simulate --no-remove install "$1" &>/dev/null; }

# Ubuntu ships perf with each kernel, and has none for WSL's or for that of a container's host.
local_names() {
    local perf=linux-perf
    if on_ubuntu && ! offered "$perf"; then
        perf=linux-tools-$(uname -r)
        offered "$perf" || perf=linux-tools-generic
    fi
    echo "${*/#linux-perf/$perf}"
}

# Ubuntu's /usr/bin/perf refuses to start another kernel's perf, though any will do.
expose_perf() {
    local found=(/usr/lib/linux-tools/*/perf)
    if [[ -x ${found[-1]} ]] && ! works perf; then
        mkdir -p "$venv/bin"
        expose "${found[-1]}"
    fi
}

install_with_apt() {
    local package known missing=() available=() as_root=()
    known=$(dpkg-query --show --showformat '${db:Status-Status} ,${Package},${Provides},\n')
    for package; do
        installed "$package" || needless "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    say "system packages to install: ${missing[*]}"
    if [[ $(id -u) != 0 ]]; then
        as_root=(sudo)
        if ! have sudo || ! sudo true; then
            say "going on without them. As root: apt-get install $(local_names "${missing[@]}")"
            return
        fi
    fi
    local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    "${apt[@]}" update || say "some package lists could not be refreshed; using those at hand"
    for package in $(local_names "${missing[@]}"); do
        if offered "$package"; then
            available+=("$package")
        else
            say "apt does not offer $package here, or only in place of another: what needs it will be skipped"
        fi
    done
    ((${#available[@]} == 0)) || "${apt[@]}" install --no-remove --no-install-recommends "${available[@]}" >/dev/null
}

names=$(listed "$@")
[[ $names ]] || exit 0
mapfile -t packages <<<"$names"
if have apt-get; then
    install_with_apt "${packages[@]}"
    expose_perf
else
    report_without_apt "${packages[@]}"
fi
