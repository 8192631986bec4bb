#!/usr/bin/env bash
# The linters for Nix and for the workflows. Debian has none of them; conda-forge has all.
# shellcheck source=ci/setup/common.sh
. "$(dirname "$0")/common.sh"

pins=(actionlint=1.7.12 deadnix=1.3.1 statix=0.5.8 zizmor=1.23.1)

missing=()
for pin in "${pins[@]}"; do
    have "${pin%=*}" || missing+=("${pin%=*}")
done
((${#missing[@]})) || exit 0

create() {
    local conda
    conda=$(command -v micromamba mamba conda | head -n 1) ||
        die "missing: ${missing[*]}. Install them, or micromamba, or work in 'nix develop'."
    say "installing ${pins[*]} from conda-forge into $1"
    "$conda" create --quiet --yes --override-channels --channel conda-forge --prefix "$1" "${pins[@]}"
}

folder=$(cached "linters-$(cksum <<<"${pins[*]}" | cut -d ' ' -f 1)" create)
expose "${missing[@]/#/$folder/bin/}"
