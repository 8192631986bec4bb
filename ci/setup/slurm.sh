#!/usr/bin/env bash
# Debian's Slurm and MUNGE for the fleet's tests, unpacked into the cache and linked as VENV/slurm.
# They are not installed, so no service starts, and they hide no real cluster's commands.
# shellcheck source=ci/setup/common.sh
. "$(dirname "$0")/common.sh"

packages=(libmunge2 munge slurm-client slurm-wlm-basic-plugins slurmctld slurmd)

unpack() {
    local package
    say "unpacking Slurm and MUNGE into $1"
    mkdir -p "$1/packages"
    (cd "$1/packages" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "${packages[@]}")
    for package in "$1"/packages/*.deb; do
        dpkg-deb --extract "$package" "$1/root"
    done
    rm -r "$1/packages"
}

have apt-get || die "the fleet's tests take Slurm from Debian's packages, and there is no apt here"
folder=$(cached slurm unpack)
ln --symbolic --force --no-dereference "$folder/root" "$venv/slurm"
