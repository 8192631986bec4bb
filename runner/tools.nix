# The programs that the lab runs. For the lab, not for users' commands, they come before the host's.
pkgs:
let
  # All of binutils would hide the assembler and linker that the host's compiler expects.
  inspectors = pkgs.runCommand "binutils-inspectors" { } ''
    mkdir -p $out/bin
    ln -s ${pkgs.binutils-unwrapped}/bin/{addr2line,c++filt,objdump} $out/bin
  '';
in
[
  inspectors
  pkgs.bash
  pkgs.coreutils
  pkgs.e2fsprogs
  pkgs.gitMinimal
  pkgs.hyperfine
  pkgs.inferno
  pkgs.perf
  pkgs.pv
  pkgs.qemu_test
  pkgs.sysbench
  pkgs.util-linux
]
