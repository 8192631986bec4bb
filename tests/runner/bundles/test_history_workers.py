"""The processes that read runs for a history do not outlive it."""

import subprocess
import sys

from stated_project import is_running, wait_for

# Each worker says who it is, and then reads for ever.
SCRIPT = """
import multiprocessing, os, time
from bytelab.bundles import snapshots as history

def stall(path):
    os.write(1, b"%d\\n" % os.getpid())
    time.sleep(200)

multiprocessing.set_start_method("fork")
os.sched_getaffinity = lambda _: {0, 1}
history._read = stall
history.read_snapshots(range(16))
"""


def test_the_workers_end_when_history_is_killed():
    with subprocess.Popen([sys.executable, "-c", SCRIPT], stdout=subprocess.PIPE) as history:
        workers = [int(history.stdout.readline()) for _ in range(2)]
        assert all(map(is_running, workers))
        history.kill()
    wait_for(lambda: not any(map(is_running, workers)))
