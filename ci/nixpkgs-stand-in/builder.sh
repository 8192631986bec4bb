# shellcheck shell=bash disable=SC2154 # Nix passes a derivation's attributes as variables
# The stand-in's generic builder: a command, or else unpack, make, install and fix up.
set -euo pipefail

makeWrapper() {
    local program=$1 wrapper=$2
    shift 2
    mkdir -p "$(dirname "$wrapper")"
    {
        echo "#!$BASH"
        while (($#)); do
            case $1 in
            --set) echo "export $2='$3'" && shift 3 ;;
            --set-default) echo "export $2=\${$2-'$3'}" && shift 3 ;;
            --unset) echo "unset $2" && shift 2 ;;
            --run) echo "$2" && shift 2 ;;
            --prefix) echo "export $2='$4$3'\$$2" && shift 4 ;;
            *) echo "the stand-in's makeWrapper has no $1" >&2 && exit 1 ;;
            esac
        done
        echo "exec $program \"\$@\""
    } >"$wrapper"
    chmod +x "$wrapper"
}

# installShellCompletion --cmd NAME --SHELL FILE
installShellCompletion() {
    test -s "$4"
    install -D "$4" "$out/share/${3#--}/$2"
}

# As in nixpkgs, an executable script's first line comes to name an interpreter among the inputs.
fixupPhase() {
    local script first input
    [[ ! ${dontPatchShebangs:-} ]] || return 0
    while IFS= read -r -d '' script; do
        IFS= read -r -n 200 first <"$script" || continue
        [[ $first == '#!/usr/bin/env '* ]] || continue
        for input in ${buildInputs:-} "${BASH%/bin/bash}"; do
            if [[ -x $input/bin/${first#* } ]]; then
                sed -i "1c #!$input/bin/${first#* }" "$script"
            fi
        done
    done < <(find "$out" -type f -perm -0100 -print0)
}

if [[ ${buildCommand:-} ]]; then
    eval "$buildCommand"
else
    cp -R "$src" source
    chmod -R u+w source
    cd source
    make --jobs "$NIX_BUILD_CORES" "$buildFlags"
    if [[ -e $TMPDIR/undeclared ]]; then # from cc.sh
        sort -u "$TMPDIR/undeclared" >&2
        exit 1
    fi
    eval "$installPhase"
    fixupPhase
fi
