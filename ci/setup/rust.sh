#!/usr/bin/env bash
# A Rust toolchain that can build the workspace: yours if it is new enough, else rustup's stable.
# shellcheck source=ci/setup/common.sh
. "$(dirname "$0")/common.sh"

minimum=1.91 # what the locked crates need
rustup_bin=${CARGO_HOME:-$HOME/.cargo}/bin

new_enough() {
    local version
    version=$("$1" --version 2>/dev/null | cut -d ' ' -f 2) && at_least "$version" "$minimum"
}

new_enough cargo && exit
if [[ ! -x $rustup_bin/rustup ]]; then
    have curl || die "missing: Rust $minimum or later, or curl to fetch rustup with"
    say "installing Rust with rustup into $rustup_bin; your shell's profile stays as it is"
    curl --proto '=https' --silent --show-error --fail https://sh.rustup.rs |
        sh -s -- -y --quiet --no-modify-path --profile minimal --component clippy,rustfmt
fi
new_enough "$rustup_bin/cargo" || die "Rust $minimum or later is needed: run 'rustup update stable'"
expose "$rustup_bin"/{cargo,cargo-clippy,cargo-fmt,clippy-driver,rustc,rustfmt}
