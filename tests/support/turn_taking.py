"""Hands a workload its turns, as the lab does, but without stopping it in between."""

import json
import socket

from pipelines import shell


def take_turns(script, count):
    """Every stage's records, after `count` turns of 1 ms to warm up and 2 ms timed."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with ours, theirs:
        for _ in range(count):
            ours.send(b"1000000 2000000\n")
        ours.shutdown(socket.SHUT_WR)
        fd = theirs.fileno()
        done = shell(f"export BYTELAB_TURN_FD={fd} BYTELAB_REPORT_FD=2; {script}", pass_fds=[fd])
    return [json.loads(line) for line in done.stderr.splitlines()]
