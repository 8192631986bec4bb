"""Boots Debian 13 for arm64, with the lab installed from this checkout. See ci/setup/aarch64.sh."""

import fcntl
import shutil
import subprocess
import sys
import sysconfig
from contextlib import contextmanager
from pathlib import Path

from emulation import ROOT, Hardware, Machine

from other_builds import make

PARTS = Path(sys.prefix, "machine-aarch64")
COMPILER = ("aarch64-linux-gnu-gcc", f"--sysroot={PARTS}/root")
_INSTALL = """
mkdir -p /opt /usr/local/bin
cp -r /exchange/lab/bin /opt/bytelab
cp -r /exchange/lab/site/. /usr/local/lib/python3*/dist-packages
printf '#!/usr/bin/python3\\nfrom bytelab.cli import main\\nmain()\\n' >/usr/local/bin/bytelab
chmod +x /usr/local/bin/bytelab
ldconfig
"""


def hardware(icount=False, cpus=2, cpu="neoverse-n1"):
    """The PMU always counts cycles. It counts instructions only with `icount`, which is slower."""
    # With a thread for each CPU, a wake-up that rests on stlr being seen before ldar was lost.
    timing = "-accel tcg,thread=single" + (" -icount shift=0" if icount else "")
    return Hardware(
        f"-M virt,gic-version=3 -cpu {cpu} {timing} -smp {cpus} -m 3G",
        architecture="aarch64",
        root=PARTS.resolve() / "root",
        env={"PATH": "/usr/local/bin:/usr/bin:/usr/sbin", "BYTELAB_BIN": "/opt/bytelab"},
    )


@contextmanager
def boot(hardware, folder):
    """Gives a `Machine` that has `bytelab`, and its C and Python programs in BYTELAB_BIN."""
    packages = [ROOT / "runner", ROOT / "analysis"]
    subprocess.run([PARTS / "host-python", "-m", "compileall", "-q", *packages], check=True)
    staged = folder / "lab"
    _build_programs(staged / "bin")
    (metadata,) = Path(sysconfig.get_path("purelib")).glob("bytelab-*.dist-info")
    shutil.copytree(metadata, staged / "site" / metadata.name)
    (staged / "site/bytelab.pth").write_text("".join(f"{package}\n" for package in packages))
    with Machine(hardware, folder) as machine:
        staged.rename(folder / "exchange/lab")
        machine.run(_INSTALL)
        yield machine


def compile_c(source, program, *flags):
    """Cross-compiles on this machine, far faster than the emulated gcc. Returns `program`."""
    subprocess.run([*COMPILER, "-O2", "-g", "-o", program, source, *flags], check=True)
    return program


def _build_programs(copy):
    build = ROOT / "build/aarch64"
    build.mkdir(parents=True, exist_ok=True)
    with (build / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        settings = (f"CC={' '.join(COMPILER)}", "rust-program=")
        shutil.copytree(make(build, "--jobs=2", "workloads", *settings), copy)
