"""Tells whether KVM works. /dev/kvm can open and still never run a guest, so this boots one."""

import errno
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import IO

from bytelab.kernels.catalogue import Kernel
from bytelab.targets.guest.boot import console_tail
from bytelab.targets.guest.qemu import Machine, bare_command
from bytelab_analysis.modes import EMULATED

_HEAD_START_S = 2.0  # a working KVM on an idle host boots a trial guest in well under this
_INSISTENT_HEAD_START_S = 20.0  # whoever asked for KVM can wait longer for a "no"
_LIMIT_S = 300
_REMEDIES: dict[int | None, str] = {
    errno.EACCES: "run `sudo chmod o+rw /dev/kvm`, or join its group",
    errno.EPERM: "give the container or service that device",
}
_COMPLAINT = re.compile(r"(?m)KVM(?: internal error|: entry failed).*|^qemu-\S*: (?!warning).*")


def why_kvm_is_closed() -> str | None:
    """Returns the cause and, after a semicolon, the remedy."""
    try:
        os.close(os.open("/dev/kvm", os.O_RDWR))
    except OSError as error:
        remedy = _REMEDIES.get(error.errno, "enable virtualisation, nested if this is a guest")
        return f"/dev/kvm cannot be opened ({error.strerror}); {remedy}"
    return None


def why_kvm_fails(kernel: Kernel, machine: Machine, insistent: bool) -> str | None:
    """Boots a guest as far as looking for its root.

    No time limit suits both an idle host and a slow or busy one. So a guest that is late counts as
    stuck only if it prints nothing in the time that an emulated one takes for its whole boot.
    """
    head_start_s = _INSISTENT_HEAD_START_S if insistent else _HEAD_START_S
    deadline = time.monotonic() + _LIMIT_S
    with _booting(kernel, machine) as (qemu, console):
        while True:
            with suppress(subprocess.TimeoutExpired):
                qemu.wait(head_start_s)
                break
            printed = _size(console)
            with _booting(kernel, replace(machine, mode=EMULATED, cpus=[0])) as (rival, _):
                while qemu.poll() is None and _size(console) == printed:
                    if rival.poll() is not None or time.monotonic() > deadline:
                        return f"KVM did not boot a trial guest ({_last_words(console, 'hung')})"
                    time.sleep(0.02)
            if time.monotonic() > deadline:
                return f"KVM did not boot a trial guest within {_LIMIT_S} s"
        if "Unable to mount root fs" in console_tail(console):
            return None
        return f"KVM did not boot a trial guest ({_last_words(console, 'ended')})"


@contextmanager
def _booting(
    kernel: Kernel, machine: Machine
) -> Iterator[tuple[subprocess.Popen[bytes], IO[bytes]]]:
    with (
        kernel.image.open("rb") as image,
        tempfile.TemporaryFile() as console,
        subprocess.Popen(
            bare_command(kernel, machine, image.fileno()),
            pass_fds=[image.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=console,
            stderr=console,
        ) as qemu,
    ):
        try:
            yield qemu, console
        finally:
            qemu.kill()


def _size(console: IO[bytes]) -> int:
    return os.fstat(console.fileno()).st_size


def _last_words(console: IO[bytes], how: str) -> str:
    """QEMU's own complaint says more than whatever the guest printed last."""
    if not _size(console):
        return f"it {how} before it printed anything"
    text = console_tail(console).strip()
    complaint, last = _COMPLAINT.search(text), text.rpartition("\n")[2]
    return complaint[0] if complaint else f"it {how} after “{last}”"
