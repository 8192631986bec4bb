"""A guest's two disks. Neither has a name on the host, so nothing is left to clear away."""

import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import IO

import bytelab
import bytelab_analysis
from bytelab.vm.qemu import program

_SECTOR = 512
_SCRATCH_BYTES = 16 << 30  # sparse: it takes only what the guest writes


def boot_script(folder: Path) -> IO[bytes]:
    """What the guest's shell runs as init: this very interpreter, on this copy of the lab."""
    roots = [str(Path(package.__path__[0]).parent) for package in (bytelab, bytelab_analysis)]
    code = f"import sys; sys.path += {roots!a}; from bytelab.vm.inside.agent import main; main()"
    command = shlex.join([sys.executable, "-I", "-S", "-B", "-X", "utf8", "-c", code])
    script = f"{command}\nexit\n".encode(errors="surrogateescape")
    disk = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
    disk.write(script + b"\n" * (-len(script) % _SECTOR))
    return disk


def scratch_disk(folder: Path) -> IO[bytes]:
    """Empty ext4, with no journal or lazy initialisation to wake up during a trial."""
    disk = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
    disk.truncate(_SCRATCH_BYTES)
    options = ["-q", "-F", "-t", "ext4", "-b", "4096", "-O", "^has_journal", "-E", "nodiscard"]
    mkfs = subprocess.run(
        [program("mke2fs"), *options, f"/proc/self/fd/{disk.fileno()}"],
        pass_fds=[disk.fileno()],
        capture_output=True,
        text=True,
    )
    if mkfs.returncode != 0:
        disk.close()
        raise OSError(f"cannot make the guest's scratch disk: {mkfs.stderr.strip()}")
    return disk
