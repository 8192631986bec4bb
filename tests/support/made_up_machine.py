"""A machine with known costs and a cliff, so that explain's tests hold on any CPU."""

import os
from unittest import mock

from bytelab.explain.machine import COSTS, Machine, cache_file
from bytelab_analysis.cliffs.model import Cliff
from bytelab_analysis.rundir import write_json

MACHINE = Machine(
    measured="2000-01-01T00:00:00Z",
    costs=dict.fromkeys(COSTS, 50_000.0) | {"copy": 20.0, "fault": 20_000.0},
    pipes={4096: 50.0, 65536: 6.0, 1 << 20: 1.0},
    cliffs=[Cliff("read", "distance", 1, 31, slowdown=3.0, low=2.9, high=3.1)],
    unprobed=[],
    huge_pages=True,
)


def plant(folder, machine=MACHINE):
    """Returns the environment under which explain finds it, and the file."""
    env = {"XDG_CACHE_HOME": str(folder)}
    with mock.patch.dict(os.environ, env):
        file = cache_file()
    file.parent.mkdir(parents=True, exist_ok=True)
    write_json(file, machine)
    return env, file
