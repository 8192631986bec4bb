"""Boots an emulated machine on this checkout, and runs shell scripts in it.

It has what the machine that runs the tests may lack: KVM, many CPUs, a PMU, or settings that a test
may change. Its timings mean nothing. What it writes goes to its own disk, and vanishes with it.
"""

import compileall
import itertools
import lzma
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NOBODY = 65534
_MODULES = ("virtio_pci", "virtio_blk", "virtio_console", "9pnet_virtio", "9p", "overlay")
_DISK_MODULES = ("crc32c_generic", "ext4")
_BOOT_S = 600


@dataclass(frozen=True)
class Hardware:
    """`options` are QEMU's, for the board, the CPUs and the memory."""

    options: str
    architecture: str = "x86_64"  # VENV/machine-ARCHITECTURE has its QEMU, kernel and busybox
    boot: str = ""  # for the kernel's command line
    modules: tuple[str, ...] = ()
    root: Path = Path("/")  # any other root gets the checkout too, at the same path
    env: dict[str, str] = field(default_factory=dict)


class Machine:
    """Scripts start in /lab, which every user may write to, and which is also their home."""

    def __init__(self, hardware, folder):
        self.folder, self._jobs = folder, itertools.count()
        self.env = _environment(hardware)
        (folder / "exchange").mkdir()
        for package in ("runner", "analysis"):  # or the emulated Python would compile them
            compileall.compile_dir(ROOT / package, quiet=1)
        self._port, theirs = socket.socketpair()
        self._answers = self._port.makefile()
        with theirs, (folder / "console.log").open("w") as console:
            self._qemu = subprocess.Popen(
                _command(hardware, folder, theirs.fileno()),
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                pass_fds=[theirs.fileno()],
            )
        self._answer(_BOOT_S, "the boot")
        # An ordinary user must be able to reach the checkout and its Python, in this copy of them.
        folders = {*ROOT.parents, *Path(sys.executable).resolve().parents}
        self.run(f"chmod o+rx {shlex.join(map(str, folders))}", status=None)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._qemu.kill()
        self._qemu.wait()
        self._answers.close()
        self._port.close()
        (self.folder / "disk").unlink(missing_ok=True)

    def run(self, script, status=0, user=0, timeout=1800):
        """Runs a bash script, and requires `status` (None for any) and no traceback."""
        job = self.folder / f"exchange/{next(self._jobs)}"
        words = ["env", "-i", *(f"{name}={value}" for name, value in self.env.items())]
        if user:
            words += ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
        words += ["bash", "-euo", "pipefail", "-c", script]
        job.with_suffix(".sh").write_text(f"cd /lab && exec {shlex.join(words)}\n")
        self._port.sendall(f"/exchange/{job.name}\n".encode())
        code = int(self._answer(timeout, script))
        out, err = (job.with_suffix(end).read_text(errors="replace") for end in (".out", ".err"))
        assert "Traceback" not in err, out + err
        assert status in (None, code), f"{script}\nended with {code}:\n{out}{err}"
        return subprocess.CompletedProcess(script, code, out, err)

    def put(self, *paths):
        """Copies files into /lab."""
        for path in paths:
            shutil.copy(path, self.folder / "exchange")
            self.run(f"cp /exchange/{shlex.quote(Path(path).name)} .")

    def fetch(self, name):
        """Copies a file or folder out of /lab, and returns where the copy is."""
        self.run(f"cp -r {shlex.quote(name)} /exchange/")
        return self.folder / "exchange" / Path(name).name

    def _answer(self, timeout, to):
        self._port.settimeout(timeout)
        try:
            if answer := self._answers.readline():
                return answer
        except OSError:
            pass
        self.__exit__()
        console = (self.folder / "console.log").read_text(errors="replace")
        raise AssertionError(f"the machine gave no answer to {to}\n{console[-4000:]}")


def _environment(hardware):
    path = f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
    return {"PATH": path, "HOME": "/lab", "LANG": "C.UTF-8", "COLUMNS": "200"} | hardware.env


def _command(hardware, folder, port):
    parts = Path(sys.prefix, f"machine-{hardware.architecture}")
    assert parts.is_dir(), f"{parts} is missing: run `make test-machines`, which sets it up"
    (kernel,) = parts.glob("root/boot/vmlinuz-*")
    disk = folder / "disk"
    with disk.open("w") as sparse:
        sparse.truncate(64 << 30)
    mkfs = shutil.which("mke2fs", path=f"{os.environ['PATH']}:/usr/sbin")
    subprocess.run(
        [mkfs, "-qFt", "ext4", "-T", "largefile", "-O", "^has_journal", disk], check=True
    )
    console = "ttyS0" if hardware.architecture == "x86_64" else "ttyAMA0"
    shares = {"root": hardware.root, "checkout": ROOT, "exchange": folder / "exchange"}
    command = [
        *("setpriv", "--pdeathsig", "KILL", parts / f"qemu-system-{hardware.architecture}"),
        *("-nodefaults", "-no-reboot", "-display", "none", "-serial", "stdio"),
        *("-kernel", kernel, "-initrd", _initramfs(hardware, parts / "root", folder)),
        *("-append", f"console={console} quiet panic=-1 mitigations=off {hardware.boot}"),
        *("-chardev", f"socket,id=port,fd={port}", "-device", "virtio-serial-pci"),
        *("-device", "virtserialport,chardev=port,nr=1", "-device", "virtio-rng-pci"),
        *("-drive", f"file={disk},format=raw,if=virtio,cache=unsafe"),
        *shlex.split(hardware.options),
    ]
    for tag, path in shares.items():
        access = "" if tag == "exchange" else ",readonly=on"
        share = f"local,path={path},mount_tag={tag},security_model=none,multidevs=remap{access}"
        command += ["-virtfs", share]
    return command


def _initramfs(hardware, packages, folder):
    tree = folder / "initramfs"
    (tree / "bin").mkdir(parents=True)
    (tree / "modules").mkdir()
    shutil.copy(packages / "usr/bin/busybox", tree / "bin")
    shutil.copy(Path(__file__).with_name("init.sh"), tree / "init")
    (tree / "checkout.txt").write_text("\n" if hardware.root == Path("/") else f"{ROOT}\n")
    files = {
        path.name.removesuffix(".ko.xz").replace("-", "_"): path
        for path in packages.glob("usr/lib/modules/*/kernel/**/*.ko.xz")
    }
    modules = {}

    def add(name):
        """Puts a module after those that it needs. One that has no file is built in."""
        if (name := name.replace("-", "_")) in files and name not in modules:
            code = lzma.decompress(files[name].read_bytes())
            for needed in re.search(rb"\0depends=([^\0]*)", code)[1].decode().split(","):
                add(needed)
            modules[name] = code

    for name in (*_MODULES, *_DISK_MODULES, *hardware.modules):
        add(name)
    for number, (name, code) in enumerate(modules.items()):
        (tree / f"modules/{number:02}-{name}.ko").write_bytes(code)
    archive = folder / "initramfs.cpio"
    packing = "find . | cpio --quiet --create --format newc --owner 0:0"
    with archive.open("wb") as out:
        subprocess.run(packing, shell=True, cwd=tree, stdout=out, check=True)
    shutil.rmtree(tree)
    return archive
