"""How long an emulated guest takes to start its first trial, and how many boots succeed.

Usage: guest_boots.py [BOOTS]. It needs `bytelab kernel build stock` first.
"""

import statistics
import sys
import time
from contextlib import closing

from bytelab.kernels.catalogue import find_kernel
from bytelab.run.session import Session, open_session
from bytelab.targets.guest.boot import GuestLost
from bytelab.targets.guest.launcher import Launcher
from bytelab.targets.guest.machine import choose_machine
from bytelab_analysis.modes import EMULATED, Mode


def seconds_until_ready(session: Session, asked: Mode | None) -> float:
    """From looking the kernel up to a checked guest that waits for its first trial."""
    began = time.monotonic()
    kernel = find_kernel("stock")
    launcher = Launcher(choose_machine(kernel, asked, session), session)
    with closing(launcher.fresh_guest(kernel)):
        return time.monotonic() - began


def main() -> int:
    boots = int(sys.argv[1]) if len(sys.argv) > 1 else 20
    times = []
    with open_session() as session:
        for _ in range(boots):
            try:
                times.append(seconds_until_ready(session, EMULATED))
            except GuestLost as lost:
                print(lost, lost.console, sep="\n", file=sys.stderr)
        print(f"{len(times)} of {boots} boots succeeded")
        if times:
            print(f"--accel tcg: median {statistics.median(times):.1f} s, worst {max(times):.1f} s")
            print(f"--accel auto: {seconds_until_ready(session, None):.1f} s")
    return int(len(times) < boots)


if __name__ == "__main__":
    sys.exit(main())
