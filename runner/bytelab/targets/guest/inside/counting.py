"""The agent of a counted guest: it carries out the orders that it was booted with, and reports."""

import base64
import ctypes
import json
import mmap
import os
import pickle
import termios
import time
import tty
import zlib
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from bytelab.execute.executor import Executor
from bytelab.execute.processes.launch import Launch, Outcome
from bytelab.execute.processes.running import Running
from bytelab.execute.timing.records import parse_records
from bytelab.targets.guest.inside import system
from bytelab.targets.guest.protocol import ORDERS, CountCells, CountedCell, CountedRun, Reply
from bytelab_analysis.model import Cell, Pipeline, Trial
from bytelab_analysis.modes import COUNTED

_PORT = "/dev/ttyS1"
_MARK_RUN = 0x627A0000  # as in workloads/common/marks.h
_SETTLE_S = 40  # for the work that booting leaves behind, and the writeback of a cell's inputs
_WARM_UP_MS, _WARM_UP_BYTES = 4, 4 << 20
_GOLDEN = 0.6180339887  # its multiples spread evenly over a tick, however many rounds there are
_NS_PER_S = 10**9
_RIVAL_SLOWDOWN = 2  # as in tools/counter/stage.c
_LOADER_VARIABLES = ("LD_PRELOAD", "LD_LIBRARY_PATH")
_WAITING_S = 5  # that count-stage spends before and after a stage


class _CountingExecutor(Executor):
    def __init__(self, orders: CountCells, port: int) -> None:
        super().__init__(orders.search_path, system.SCRATCH, accel=COUNTED.name)
        self._orders, self._port, self.user_space = orders, port, orders.space
        self._number = self._phase_ns = 0
        self._marking_stage: int | None = None
        self._outcome: Outcome | None = None
        self._warming_up = self._has_rival = False
        self._settled: list[Pipeline] = []  # the preparations that have been waited for
        self._prepared = self.scratch  # each set-up has a scratch folder of its own

    def count(self, cell: Cell) -> CountedCell:
        """A first run warms the kernel's caches, and shows which stage does the timing."""
        self._end_other_set_up(cell)
        self._marking_stage = None
        warm_up = self._warm_up(cell)
        if not any(sample.status == "ok" for sample in warm_up.samples):
            rounds = range(self._orders.rounds)
            return CountedCell(
                [CountedRun(0, [replace(s, round=n) for s in warm_up.samples]) for n in rounds]
            )
        if cell.timer == "self" and self._outcome:
            exits = enumerate(self._outcome.exits)
            self._marking_stage = max(n for n, e in exits if any(r.ns for r in parse_records(e)))
        os.sync()
        if cell.is_users or cell.prepare not in self._settled:
            self._settled.append(cell.prepare)
            time.sleep(_SETTLE_S)
        runs = [self._run(cell, number) for number in range(self._orders.rounds)]
        return CountedCell(runs, self._run_beside_rival(cell))

    def start(self, launch: Launch) -> Running:
        _send(self._port, Reply(busy_s=launch.timeout_s))
        if launch.lasting:  # a preparation or a check
            return super().start(launch)
        running = super().start(launch if self._warming_up else self._to_be_counted(launch))
        self._outcome = running.outcome
        return running

    def _to_be_counted(self, launch: Launch) -> Launch:
        """Puts count-stage around each stage, and tells the counter which run comes."""
        start_ns = (time.monotonic_ns() // _NS_PER_S + 2) * _NS_PER_S + self._phase_ns
        stages = []
        for number, stage in enumerate(launch.stages):
            rival = ["--rival"] if self._has_rival and not number else []
            # What is for the loader of the cell's programs may not suit count-stage's.
            for_loader = {k: v for k, v in launch.env.items() if k in _LOADER_VARIABLES}
            words = [*(f"{name}={value}" for name, value in for_loader.items()), *stage.argv]
            argv = [self.find("count-stage"), *rival, str(start_ns), *words]
            marks = {"BYTELAB_COUNT_MARKS": "1"} if number == self._marking_stage else {}
            env = stage.env | marks | dict.fromkeys(for_loader, "")
            stages.append(replace(stage, argv=argv, env=env))
        _mark(_MARK_RUN + self._number)
        timeout_s = launch.timeout_s * (_RIVAL_SLOWDOWN if self._has_rival else 1) + _WAITING_S
        return replace(launch, stages=stages, timeout_s=timeout_s)

    def _warm_up(self, cell: Cell) -> CountedRun:
        brief = replace(cell, duration_ms=min(cell.duration_ms, _WARM_UP_MS))
        if cell.sized_by_bytes and not (cell.is_users or cell.prepare):
            brief = replace(brief, bytes=min(cell.bytes, _WARM_UP_BYTES))
        self._warming_up = True
        run = self._run(brief, 0)
        self._warming_up = False
        return run

    def _end_other_set_up(self, cell: Cell) -> None:
        """Set-ups are not watched here, so one made beside another would have to be made again."""
        if (prepared := self.staging.scratch(cell)) != self._prepared:
            self.close()
        self._prepared = prepared

    def _run_beside_rival(self, cell: Cell) -> int:
        """A command that says nothing of its work may run for a set time, and then does less."""
        if not cell.is_users or cell.timer != "wall" or cell.score:
            return 0
        self._has_rival = True
        run = self._run(cell, 0)
        self._has_rival = False
        return run.number if all(sample.status == "ok" for sample in run.samples) else 0

    def _run(self, cell: Cell, round_: int) -> CountedRun:
        """The trial's id seeds the workload, so it must not depend on the plan's seed."""
        self._number += 1
        self._phase_ns = int(round_ * _GOLDEN % 1 * self._orders.tick_ns)
        samples = self.run(cell, Trial(f"{round_ + 1:x}", cell.id, round_))
        return CountedRun(self._number, [replace(sample, cost_ns=0) for sample in samples])


def main() -> None:
    orders: CountCells = pickle.loads(Path("/", ORDERS).read_bytes())
    system.set_up_counted(orders.mkfs)
    port = os.open(_PORT, os.O_WRONLY | os.O_NOCTTY)
    tty.setraw(port)
    os.environ.clear()
    os.environ.update(orders.env)
    if orders.inspect:
        # Half of the symbols only name the padding before a function, and the port is slow.
        symbols = Path("/proc/kallsyms").read_bytes().split(b"\n")
        kallsyms = zlib.compress(b"\n".join(s for s in symbols if b" __pfx_" not in s), 1)
        facts: dict[str, Any] = system.facts() | {"kallsyms": base64.b64encode(kallsyms).decode()}
        _send(port, Reply(result=facts))
    executor = _CountingExecutor(orders, port)
    for cell in orders.cells:
        _send(port, Reply(result=asdict(executor.count(cell))))


def _send(port: int, reply: Reply) -> None:
    with open(port, "wb", closefd=False) as stream:
        stream.write(json.dumps(vars(reply)).encode() + b"\n")
    termios.tcdrain(port)


def _mark(name: int) -> None:
    """Executes `nopl NAME(%rax)`."""
    with mmap.mmap(
        -1, mmap.PAGESIZE, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
    ) as page:
        page.write(b"\x0f\x1f\x80" + name.to_bytes(4, "little") + b"\xc3")
        ctypes.CFUNCTYPE(None)(ctypes.addressof(ctypes.c_char.from_buffer(page)))()
