#!/usr/bin/env bash
# A Nix that can evaluate today's nixpkgs. Debian 12's cannot, so Debian 13's is unpacked into the
# cache with its libraries, and runs through its own loader. The system's packages stay as they are.
# shellcheck source=ci/setup/common.sh
. "$(dirname "$0")/common.sh"

minimum=2.18
suite=trixie
keyring=/usr/share/keyrings/debian-archive-keyring.gpg

download() {
    local mirror apt=$1
    # shellcheck disable=SC2016 # apt expands this one
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    [[ $mirror ]] || die "apt knows no Debian mirror. Install Nix $minimum or later."
    mkdir -p "$apt"/{lists/partial,archives/partial,none}
    touch "$apt/status"
    echo "deb [signed-by=$keyring] $mirror $suite main" >"$apt/sources.list"
    local options=(
        -qq -o "Dir::Etc::SourceList=$apt/sources.list" -o "Dir::Etc::SourceParts=$apt/none"
        -o "Dir::State::Lists=$apt/lists" -o "Dir::State::Status=$apt/status" -o "Dir::Cache=$apt"
    )
    apt-get "${options[@]}" update
    apt-get "${options[@]}" install --download-only --no-install-recommends nix-bin
}

unpack() {
    local package libraries loader
    say "unpacking Nix from Debian $suite into $1"
    download "$1/apt"
    for package in "$1"/apt/archives/*.deb; do
        dpkg-deb --extract "$package" "$1/root"
    done
    rm -r "$1/apt"
    libraries=$1/root/usr/lib/$(uname -m)-linux-gnu
    loader=("$libraries"/ld-linux-*.so.*)
    # Nix starts its build hook by the path of its own executable, which here is the loader.
    printf '#!/usr/bin/env bash\nexec %q --library-path %q %q --option build-hook "" "$@"\n' \
        "${loader[0]}" "$libraries:$1/root/usr/lib" "$1/root/usr/bin/nix" >"$1/nix"
    chmod +x "$1/nix"
}

have nix && at_least "$(nix --version | grep -oE '[0-9]+\.[0-9]+' | sed -n 1p)" "$minimum" && exit
have apt-get || die "missing: Nix $minimum or later"
folder=$(cached "nix-$suite" unpack)
expose "$folder/nix"
