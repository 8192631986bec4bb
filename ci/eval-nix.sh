#!/usr/bin/env bash
# Usage: eval-nix.sh NIXPKGS
# Evaluate every output of the flake, for both systems, and a machine with both NixOS modules,
# against a nixpkgs tree on disk. It needs no network and no /nix, and builds nothing.
set -euo pipefail

if [[ ! -f ${1:-}/flake.nix ]]; then
    echo "eval-nix: name a nixpkgs tree, as in: make eval-nix NIXPKGS=~/src/nixpkgs" >&2
    exit 2
fi
NIXPKGS=$(realpath "$1")
cd "$(dirname "$0")/.."

state=${XDG_CACHE_HOME:-$HOME/.cache}/bytelab/eval-nix
export NIXPKGS NIX_STORE_DIR=$state/store NIX_STATE_DIR=$state/var NIX_LOG_DIR=$state/log
NIX_CONFIG=$(<ci/offline-nix.conf)
export NIX_CONFIG
against=(--override-input nixpkgs "path:$NIXPKGS" --no-write-lock-file)

nix flake check --no-build --all-systems --keep-going "${against[@]}"
nix eval --impure "${against[@]}" .#nixosModules \
    --apply 'import ./ci/eval-modules.nix { nixpkgs = /. + builtins.getEnv "NIXPKGS"; }'
echo "eval-nix: every output and both modules evaluate"
