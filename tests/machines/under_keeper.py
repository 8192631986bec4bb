"""Runs in a machine: a command that the keeper watches under its filter, and then tallies.

It prints the two outputs and the tally, as JSON.
"""

import contextlib
import json
import os
import sys

from bytelab.causes.call_names import call_name
from bytelab.execute.processes.launch import Launch, Stage
from bytelab.execute.processes.running import Running

stages, outputs = [Stage("program", sys.argv[1:], [0])], []
for way in ({"watched": True}, {"tallied": True, "tally_ms": 60_000}):
    launch = Launch(stages, dict(os.environ), None, 600, capture_stdout=True, **way)
    with contextlib.closing(Running(launch)) as running:
        running.wait()
    outputs.append(running.outcome.exits[0].stdout.decode())
calls = {call_name(number): count for number, count in running.outcome.calls.items()}
print(json.dumps([outputs, calls]))
