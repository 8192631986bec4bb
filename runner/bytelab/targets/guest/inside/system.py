"""Turns a freshly booted kernel with a read-only root into a system that programs can run on."""

import contextlib
import ctypes
import errno
import fcntl
import os
import shutil
import socket
import struct
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bytelab.host.probe import describe_machine
from bytelab.host.sysfs import read
from bytelab.kernels.running import observe
from bytelab.targets.guest.protocol import MKFS_OPTIONS

SCRATCH = Path("/bytelab/scratch")
_DISK = "/dev/disk"  # until the root is replaced, /dev is the only place to make a folder
_ROOT = "/dev/disk/root"
_MS_BIND, _MS_REC, _MNT_DETACH = 0x1000, 0x4000, 2
_KERNEL_FILE_SYSTEMS = (
    ("devtmpfs", "/dev"),
    ("devpts", "/dev/pts"),
    ("tmpfs", "/dev/shm"),
    ("proc", "/proc"),
    ("sysfs", "/sys"),
    ("debugfs", "/sys/kernel/debug"),
    ("tracefs", "/sys/kernel/tracing"),
    ("cgroup2", "/sys/fs/cgroup"),
)
_LINKS = {"fd": "fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2"}
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_SET_CONSOLE_LEVEL, _ERRORS_ONLY = 8, 4
_RAM_DISK = "/dev/ram0"


def set_up() -> None:
    _enter_writable_root()
    _start_services()
    # The boot was verbose. From now on a message would hold a trial up at the serial port.
    ctypes.CDLL(None).klogctl(_SET_CONSOLE_LEVEL, None, _ERRORS_ONLY)


def set_up_counted(mkfs: str) -> None:
    """The root is the initramfs, which is writable already."""
    _start_services()
    SCRATCH.mkdir(parents=True)
    if mkfs:
        command = [mkfs, *MKFS_OPTIONS, "-N", "16384", _RAM_DISK]
        subprocess.run(command, check=True, stdin=subprocess.DEVNULL)
        _mount("ext4", _RAM_DISK, str(SCRATCH), options="noinit_itable")


@contextlib.contextmanager
def fresh_root() -> Iterator[None]:
    """What is written meanwhile, in the scratch folder too, is gone afterwards."""
    folder, cwd = f"{SCRATCH}/root-{time.monotonic_ns()}", os.getcwd()
    root, outer = f"{folder}/root", os.open("/", os.O_PATH)
    _mount_overlay(folder, root)
    for place in ("/dev", "/proc", "/sys"):
        _mount("", place, f"{root}{place}", flags=_MS_BIND | _MS_REC)
    os.chroot(root)
    os.chdir(cwd)
    try:
        yield
    finally:
        os.fchdir(outer)
        os.close(outer)
        os.chroot(".")
        os.chdir(cwd)
        if ctypes.CDLL(None).umount2(root.encode(), _MNT_DETACH) == 0:
            shutil.rmtree(folder, ignore_errors=True)


def facts() -> dict[str, Any]:
    return {"running": vars(observe()), "machine": describe_machine()}


def _start_services() -> None:
    for kind, place in _KERNEL_FILE_SYSTEMS:
        try:
            _mount(kind, kind, place)
        except OSError as error:
            # A kernel of the user's own may lack a file system that few programs need.
            if error.errno not in (errno.ENODEV, errno.EPERM, errno.ENOENT):
                raise
    for name, target in _LINKS.items():
        os.symlink(f"/proc/self/{target}", f"/dev/{name}")
    socket.sethostname("bytelab")
    # Better a fresh boot than trials in a guest from which the OOM killer took who knows what.
    Path("/proc/sys/vm/panic_on_oom").write_text("1")
    _enter_cgroup()
    _raise_loopback()


def _raise_loopback() -> None:
    if Path("/proc/net/route").exists():
        with socket.socket() as any_socket:
            fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def _enter_writable_root() -> None:
    """The host's files seem writable, and every change goes to the scratch disk."""
    _mount("ext4", "/dev/vdb", _DISK, options="noinit_itable")
    _mount_overlay(_DISK, _ROOT)
    os.chroot(_ROOT)
    os.chdir("/")


def _mount_overlay(folder: str, root: str) -> None:
    """Shows the present root at `root`, with its changes and its scratch files in `folder`."""
    for name in ("changes", "work", "scratch"):
        os.makedirs(f"{folder}/{name}")
    layers = f"lowerdir=/,upperdir={folder}/changes,workdir={folder}/work"
    _mount("overlay", "overlay", root, options=layers)
    _mount("", f"{folder}/scratch", f"{root}{SCRATCH}", flags=_MS_BIND)


def _enter_cgroup() -> None:
    """As under systemd. The root cgroup is spared the accounting that real programs pay for."""
    root = Path("/sys/fs/cgroup")
    offered = (read(root / "cgroup.controllers") or "").split()
    if not (wanted := [f"+{name}" for name in ("cpu", "memory") if name in offered]):
        return
    (root / "cgroup.subtree_control").write_text(" ".join(wanted))
    (root / "lab").mkdir()
    (root / "lab/cgroup.procs").write_text("0")


def _mount(kind: str, source: str, place: str, flags: int = 0, options: str = "") -> None:
    os.makedirs(place, exist_ok=True)
    libc = ctypes.CDLL(None, use_errno=True)
    texts = (source.encode(), place.encode(), kind.encode())
    if libc.mount(*texts, ctypes.c_ulong(flags), options.encode()) != 0:
        code = ctypes.get_errno()
        raise OSError(code, f"mount {source}: {os.strerror(code)}", place)
