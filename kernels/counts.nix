# The counted report of `stock` against `quiet`. It needs no KVM, and every build gives the same.
{
  pkgs,
  lab,
  kernels,
}:
pkgs.runCommand "bytelab-counts"
  {
    nativeBuildInputs = [ (lab.runner.pythonWith [ ]) ] ++ lab.runner.tools;
    BYTELAB_BIN = "${lab.workloads.default}/bin";
    BYTELAB_KERNELS = pkgs.linkFarm "bytelab-kernels" {
      stock = kernels.kernel-stock;
      quiet = kernels.kernel-quiet;
    };
  }
  ''
    export HOME=$TMPDIR BYTELAB_LOCK=$TMPDIR/lock
    python ${../ci/counts.py} --out $out
  ''
