# The programs that the lab runs. Under Nix they come before the host's own.
pkgs: [
  pkgs.bash
  pkgs.coreutils
  pkgs.e2fsprogs
  pkgs.gitMinimal
  pkgs.hyperfine
  pkgs.inferno
  pkgs.perf
  pkgs.pv
  pkgs.qemu_test
  pkgs.strace
  pkgs.sysbench
  pkgs.util-linux
]
