# What `nix flake check` builds. Kernels are left out, as each takes minutes.
{ pkgs, lab }:
let
  inCheckout =
    name: nativeBuildInputs: script:
    pkgs.stdenv.mkDerivation {
      name = "bytelab-${name}";
      src = ../.;
      inherit nativeBuildInputs;
      hardeningDisable = [ "all" ];
      buildPhase = ''
        export HOME=$TMPDIR
        patchShebangs --build ci
        ${script}
      '';
      installPhase = "touch $out";
    };

  forTests = lab.runner.tools ++ [
    (lab.runner.pythonWith [ "test" ])
    pkgs.strace
  ];
in
{
  inherit (lab) report;
  inherit (lab.runner) bytelab;

  # A build has no /sys, no /usr/bin/env and no git history, so the other folders are `make test`'s.
  tests = inCheckout "tests" forTests ''
    BYTELAB_BIN=${lab.workloads.default}/bin python -m pytest --numprocesses "$NIX_BUILD_CORES" \
      tests/analysis/{claims,stats} tests/frozen tests/workloads/{fizzbuzz,fsread,pipe} \
      tests/runner/{commands/test_command_line,experiments/test_experiment_files,host/test_placement}.py \
      tests/runner/{run/test_deciding,run/test_stopping_rule,test_planning}.py
  '';

  # The other linters give verdicts that depend on their versions, and belong to `make lint`.
  lint = inCheckout "lint" [
    pkgs.actionlint
    pkgs.deadnix
    pkgs.shellcheck
    pkgs.statix
    pkgs.zizmor
  ] "ci/lint.sh shell nix workflows";
}
