# shellcheck shell=bash
# Shared by the set-up steps. Each step is quick when it has nothing to do, and can be run alone.
set -euo pipefail
shopt -s inherit_errexit

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/bytelab
venv=${VENV:-$root/.venv}
PATH=$venv/bin:$PATH

say() { printf 'setup: %s\n' "$*" >&2; }

die() {
    say "$@"
    exit 1
}

have() { command -v "$1" >/dev/null; }

# at_least VERSION MINIMUM
at_least() { printf '%s\n' "$2" "$1" | sort --check=quiet --version-sort; }

# cached NAME COMMAND...: run `COMMAND... FOLDER` unless an earlier clone has finished doing so,
# and print FOLDER.
cached() {
    local folder=$cache/tools/$1
    shift
    mkdir -p "$cache/tools"
    (
        flock 9
        if [[ ! -e $folder/.complete ]]; then
            rm -rf "$folder"
            "$@" "$folder" >&2 9>&-
            touch "$folder/.complete"
        fi
    ) 9>"$folder.lock"
    printf '%s\n' "$folder"
}

# expose PROGRAM...: put programs on the lab's search path.
expose() { ln --symbolic --force --target-directory="$venv/bin" "$@"; }

# unpack_debian ARCHITECTURE PACKAGE... FOLDER: unpack Debian 13's packages, with all that they
# depend on, into FOLDER/root. A private configuration leaves the system's apt as it is.
unpack_debian() {
    local architecture=$1 packages=("${@:2:$#-2}") folder=${!#} mirror package
    local apt=$folder/apt keyring=/usr/share/keyrings/debian-archive-keyring.gpg
    have apt-get || die "missing: apt, to fetch Debian's ${packages[*]}"
    # shellcheck disable=SC2016 # apt expands this one
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    [[ $mirror ]] || die "apt knows no Debian mirror, from which to fetch ${packages[*]}"
    say "unpacking Debian 13's ${packages[*]} into $folder"
    mkdir -p "$apt"/{lists/partial,archives/partial,none}
    touch "$apt/status"
    echo "deb [signed-by=$keyring] $mirror trixie main" >"$apt/sources.list"
    local options=(
        -qq -o "Dir::Etc::SourceList=$apt/sources.list" -o "Dir::Etc::SourceParts=$apt/none"
        -o "Dir::State::Lists=$apt/lists" -o "Dir::State::Status=$apt/status" -o "Dir::Cache=$apt"
        -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture"
        -o "APT::Sandbox::User=$(id -un)"
    )
    apt-get "${options[@]}" update
    apt-get "${options[@]}" install --download-only --no-install-recommends "${packages[@]}"
    for package in "$apt"/archives/*.deb; do
        dpkg-deb --extract "$package" "$folder/root"
    done
    rm -r "$apt"
}

# wrap_unpacked FOLDER PROGRAM [ARGUMENT...]: write FOLDER/PROGRAM, which runs that program of
# FOLDER/root through the loader and the libraries that were unpacked with it.
wrap_unpacked() {
    local libraries loader
    libraries=$1/root/usr/lib/$(uname -m)-linux-gnu
    loader=("$libraries"/ld-linux-*.so.*)
    printf '#!/usr/bin/env bash\nexec %s"$@"\n' "$(printf '%q ' "${loader[0]}" \
        --library-path "$libraries:$1/root/usr/lib" "$1/root/usr/bin/$2" "${@:3}")" >"$1/$2"
    chmod +x "$1/$2"
}
