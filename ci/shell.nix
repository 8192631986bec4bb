# `nix develop`: the pinned toolchains and tools, those that build Linux from a tree among them,
# and a `bytelab` that runs the working tree.
{ pkgs, lab }:
let
  inherit ((builtins.fromTOML (builtins.readFile ../pyproject.toml)).project) name version;

  # The lab reads its version from its installed metadata, which a working tree lacks.
  metadata = pkgs.writeTextDir "${name}-${version}.dist-info/METADATA" ''
    Name: ${name}
    Version: ${version}
  '';
in
pkgs.mkShell {
  packages = lab.runner.tools ++ [
    (pkgs.python3.withPackages (
      python:
      lab.runner.requirements [
        "opendal"
        "test"
      ]
      ++ [ python.mypy ]
    ))
    (pkgs.writeShellScriptBin "bytelab" ''exec python -m bytelab "$@"'')
    pkgs.actionlint
    pkgs.bc
    pkgs.bison
    pkgs.cargo
    pkgs.clang-tools
    pkgs.clippy
    pkgs.deadnix
    pkgs.flex
    pkgs.perl
    pkgs.pkg-config
    pkgs.ruff
    pkgs.rustc
    pkgs.rustfmt
    pkgs.shellcheck
    pkgs.statix
    pkgs.strace
    pkgs.zizmor
    pkgs.zstd
  ];
  buildInputs = [
    pkgs.elfutils
    pkgs.jemalloc
    pkgs.liburing
    pkgs.zlib
  ];
  hardeningDisable = [ "all" ];
  shellHook = ''
    checkout=$(git rev-parse --show-toplevel)
    export PYTHONPATH=$checkout/runner:$checkout/analysis:${metadata}
    export BYTELAB_FLAKE=$checkout
  '';
}
