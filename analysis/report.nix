# Renders the runs that git knows under results/. Nothing is ever timed in a derivation.
{ pkgs, runner }:
pkgs.runCommand "bytelab-report"
  {
    src = import ../ci/source.nix [ "results" ];
    nativeBuildInputs = [
      pkgs.inferno
      (runner.pythonWith [ ])
    ];
  }
  ''
    export HOME=$TMPDIR
    python ${../ci/report.py} $src/results --out $out
  ''
