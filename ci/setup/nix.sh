#!/usr/bin/env bash
# A Nix that can evaluate today's nixpkgs. Debian 12's cannot, so Debian 13's is unpacked into the
# cache with its libraries, and runs through its own loader. The system's packages stay as they are.
# shellcheck source=ci/setup/common.sh
. "$(dirname "$0")/common.sh"

minimum=2.18

unpack() {
    unpack_debian "$(dpkg --print-architecture)" nix-bin "$1"
    # Nix starts its build hook by the path of its own executable, which here is the loader.
    wrap_unpacked "$1" nix --option build-hook ''
}

have nix && at_least "$(nix --version | grep -oE '[0-9]+\.[0-9]+' | sed -n 1p)" "$minimum" && exit
have apt-get || die "missing: Nix $minimum or later"
folder=$(cached nix-trixie unpack)
expose "$folder/nix"
