"""A guest's two disks. Neither has a name on the host, so nothing is left to clear away."""

import functools
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import IO

import bytelab
import bytelab_analysis
from bytelab.targets.guest.inside import packed
from bytelab.targets.guest.protocol import MKFS_OPTIONS
from bytelab.targets.guest.qemu import program

_SECTOR = 512
_SCRATCH_BYTES = 16 << 30  # sparse: it takes only what the guest writes


def python_command(python: str, code: str) -> list[str]:
    """On this copy of the lab, with nothing from the environment."""
    roots = [str(Path(package.__path__[0]).parent) for package in (bytelab, bytelab_analysis)]
    return [python, "-I", "-S", "-X", "utf8", "-c", f"import sys; sys.path += {roots!a}\n{code}"]


def agent_command(python: str, module: str) -> str:
    """For the guest's shell. `module` is one of bytelab.targets.guest.inside."""
    words = python_command(
        python, f"from bytelab.targets.guest.inside.{module} import main; main()"
    )
    return shlex.join([python, "-B", *words[1:]])


def boot_script(folder: Path) -> IO[bytes]:
    """What the guest's shell runs as init, and then the agent's modules."""
    command = agent_command(sys.executable, "packed")
    script = os.fsencode(f"{command}\nexit\n") + packed.SEPARATOR + _agent_modules()
    disk = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
    disk.write(script + b"\n" * (-len(script) % _SECTOR))
    return disk


@functools.cache
def _agent_modules() -> bytes:
    code = f"from {packed.__package__} import agent, packed; packed.write_imported()"
    done = subprocess.run(python_command(sys.executable, code), capture_output=True)
    if done.returncode != 0:
        raise OSError(f"the guest's agent cannot be imported: {os.fsdecode(done.stderr).strip()}")
    return done.stdout


def scratch_disk(folder: Path) -> IO[bytes]:
    disk = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
    disk.truncate(_SCRATCH_BYTES)
    mkfs = subprocess.run(
        [program("mke2fs"), *MKFS_OPTIONS, f"/proc/self/fd/{disk.fileno()}"],
        pass_fds=[disk.fileno()],
        capture_output=True,
        text=True,
    )
    if mkfs.returncode != 0:
        disk.close()
        raise OSError(f"cannot make the guest's scratch disk: {mkfs.stderr.strip()}")
    return disk
