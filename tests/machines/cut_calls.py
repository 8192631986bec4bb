"""Runs in a machine: a command under the keeper's watch, with and without its seccomp filter."""

import contextlib
import os
import sys

from bytelab.execute.processes.launch import Launch, Stage
from bytelab.execute.processes.running import Running

stage = Stage("program", sys.argv[1:], [0])
for lasting in (False, True):
    launch = Launch(
        [stage], dict(os.environ), None, 600, capture_stdout=True, watched=True, lasting=lasting
    )
    with contextlib.closing(Running(launch)) as running:
        running.wait()
    print(running.outcome.exits[0].stdout.decode(), end="")
