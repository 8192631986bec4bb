"""Turns a freshly booted kernel with a read-only root into a system that programs can run on."""

import ctypes
import os
from pathlib import Path

SCRATCH = Path("/bytelab/scratch")
_DISK = "/dev/disk"  # until the root is replaced, /dev is the only place to make a folder
_ROOT = "/dev/disk/root"
_MS_BIND = 0x1000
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


def set_up() -> None:
    _enter_writable_root()
    for kind, place in _KERNEL_FILE_SYSTEMS:
        _mount(kind, kind, place)
    for name, target in _LINKS.items():
        os.symlink(f"/proc/self/{target}", f"/dev/{name}")
    Path("/proc/sys/kernel/hostname").write_text("bytelab")
    # Better a fresh boot than trials in a guest from which the OOM killer took who knows what.
    Path("/proc/sys/vm/panic_on_oom").write_text("1")
    _enter_cgroup()


def _enter_writable_root() -> None:
    """The host's files seem writable, and every change goes to the scratch disk."""
    _mount("ext4", "/dev/vdb", _DISK, options="noinit_itable")
    for folder in ("changes", "work", "scratch"):
        os.mkdir(f"{_DISK}/{folder}")
    layers = f"lowerdir=/,upperdir={_DISK}/changes,workdir={_DISK}/work"
    _mount("overlay", "overlay", _ROOT, options=layers)
    _mount("", f"{_DISK}/scratch", f"{_ROOT}{SCRATCH}", flags=_MS_BIND)
    os.chroot(_ROOT)
    os.chdir("/")


def _enter_cgroup() -> None:
    """As under systemd. The root cgroup is spared the accounting that real programs pay for."""
    root = Path("/sys/fs/cgroup")
    (root / "cgroup.subtree_control").write_text("+cpu +memory")
    (root / "lab").mkdir()
    (root / "lab/cgroup.procs").write_text("0")


def _mount(kind: str, source: str, place: str, flags: int = 0, options: str = "") -> None:
    os.makedirs(place, exist_ok=True)
    libc = ctypes.CDLL(None, use_errno=True)
    texts = (source.encode(), place.encode(), kind.encode())
    if libc.mount(*texts, ctypes.c_ulong(flags), options.encode()) != 0:
        errno = ctypes.get_errno()
        raise OSError(errno, f"mount {source}: {os.strerror(errno)}", place)
