"""Starts a guest under KVM. Once both vCPUs have run, prints where they and its memory are."""

import json
import os
import threading
import time
from contextlib import suppress
from pathlib import Path

from bytelab.kernels.catalogue import find_kernel
from bytelab.run.session import open_session
from bytelab.targets.guest.launcher import Launcher
from bytelab.targets.guest.machine import choose_cpus
from bytelab.targets.guest.qemu import Machine
from bytelab_analysis.modes import KVM

GUEST_TICKS = 40  # among the fields of a stat that follow the name


def look(parent):
    """QEMU's workers come and go, so a look can fail."""
    for pid in Path(f"/proc/self/task/{parent.native_id}/children").read_text().split():
        with suppress(OSError):
            ids = sorted(map(int, os.listdir(f"/proc/{pid}/task")))
            stats = [Path(f"/proc/{pid}/task/{n}/stat").read_text() for n in ids]
            ticks = [int(stat.rpartition(")")[2].split()[GUEST_TICKS]) for stat in stats]
            if sum(map(bool, ticks)) == 2:
                allowed = [sorted(os.sched_getaffinity(n)) for n in ids]
                vcpus = [cpus for cpus, ran in zip(allowed, ticks, strict=True) if ran]
                memory = Path(f"/proc/{pid}/numa_maps").read_text()
                return {"main": allowed[0], "vcpus": vcpus, "memory": memory}
    return None


with open_session() as session:
    launcher = Launcher(Machine(KVM, choose_cpus(session.executor.placer), 640), session)
    kernel = find_kernel("stock")
    booting = threading.Thread(target=launcher.fresh_guest, args=[kernel], daemon=True)
    booting.start()
    while not (seen := look(booting)):
        time.sleep(0.5)
    print(json.dumps(seen), flush=True)
    os._exit(0)  # in the middle of the boot; QEMU dies with this process
