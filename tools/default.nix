# The keeper, the tracer and the QEMU plugin. They need a C compiler alone.
{ pkgs }:
import ../ci/make.nix pkgs {
  goal = "tools";
  sources = [
    "tools"
    "workloads/common"
  ];
}
