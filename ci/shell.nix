# `nix develop`: the pinned toolchains and tools, and a `bytelab` that runs the working tree.
{ pkgs, lab }:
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
    pkgs.cargo
    pkgs.clang-tools
    pkgs.clippy
    pkgs.deadnix
    pkgs.ruff
    pkgs.rustc
    pkgs.rustfmt
    pkgs.shellcheck
    pkgs.statix
    pkgs.zizmor
  ];
  buildInputs = [ pkgs.jemalloc ];
  hardeningDisable = [ "all" ];
  shellHook = ''
    checkout=$(git rev-parse --show-toplevel)
    export PYTHONPATH=$checkout/runner:$checkout/analysis
    export BYTELAB_FLAKE=$checkout
  '';
}
