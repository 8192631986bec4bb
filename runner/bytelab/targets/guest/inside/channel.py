"""A timed or watching guest's end of the line to the host."""

import io
import json
import os
import pickle
import time
from pathlib import Path
from typing import Any

from bytelab.targets.guest.protocol import Reply


class Channel:
    def __init__(self, fd: int) -> None:
        self._input = io.BufferedReader(io.FileIO(fd, "r", closefd=False))
        self._output = io.BufferedWriter(io.FileIO(fd, "w", closefd=False))

    def receive(self) -> Any:
        return pickle.load(self._input)

    def send(self, reply: Reply) -> None:
        self._output.write(json.dumps(vars(reply)).encode() + b"\n")
        self._output.flush()


def open_channel() -> Channel:
    while not (ports := list(Path("/dev").glob("vport*p1"))):
        time.sleep(0.01)
    channel = Channel(os.open(ports[0], os.O_RDWR))
    # A write waits for the port to be connected, where a read would see end of file.
    channel.send(Reply(busy_s=0))
    return channel
