"""Other programs' load is what is left of the trials' CPUs' time once the lab's is taken out."""

import os
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest

from bytelab import driver
from bytelab.host import sysfs
from bytelab.host.placement import Placer
from bytelab.host.topology import Cpu
from bytelab.measure.cells import MeasureSettings, define
from bytelab.plan import build_plan
from bytelab.run import load
from bytelab.run.load import LoadWatch, TrialWatch, combine
from bytelab_analysis.decisions.quality import is_busy


class Machine:
    """Its 32 cores, with CPUs n and n + 32, are idle but for the lab and what others have taken."""

    def __init__(self, monkeypatch, taken):
        self.taken, self.clock, self.lab, self.lab_cpu = taken, 1, 0, 0
        self.busy = [0] * 64
        self.allow(range(64))
        clocks = SimpleNamespace(
            monotonic=lambda: self.clock, process_time=lambda: self.lab, sleep=self.spend
        )
        monkeypatch.setattr(load, "time", clocks)
        monkeypatch.setattr(driver, "time", clocks)
        monkeypatch.setattr(sysfs, "read", self.text)
        monkeypatch.setattr(load, "threads_of_cores", lambda cpus: {(n + 32) % 64 for n in cpus})
        monkeypatch.setattr(Placer, "for_this_process", lambda _: self.placer)

    def allow(self, cpus):
        self.placer = Placer([Cpu(n, n % 32, 0, 0, False, False) for n in range(64)], cpus)

    def spend(self, seconds, lab_on=None):
        self.clock += seconds
        for cpu in self.taken | ({lab_on} - {None}):
            self.busy[cpu] += seconds
        if lab_on is not None:
            self.lab, self.lab_cpu = self.lab + seconds, lab_on

    def text(self, path):
        def ticks(seconds):
            return round(seconds / load._TICK_S)

        if path == f"/proc/{os.getpid()}/stat":
            return f"1 (a lab) R{' 0' * 10} {ticks(self.lab)}{' 0' * 24} {self.lab_cpu} 0"
        rows = (
            f"cpu{cpu} {ticks(busy)} 0 0 {ticks(self.clock - busy)} 0 0 0 0\n"
            for cpu, busy in enumerate(self.busy)
        )
        return "".join(rows) if path == "/proc/stat" else ""


def plan_of(command, placement="auto"):
    return build_plan([define([command], MeasureSettings(placement=placement))], 1)


@pytest.mark.parametrize(
    ("placement", "taken", "busy"),
    [
        ("auto", {0, 1}, True),
        ("free", {0, 1}, True),
        ("auto", set(range(64)) - {0, 1, 32, 33}, False),
        ("auto", {33}, True),  # an SMT sibling
        ("free", {3}, True),  # serial commands would be pinned there in their turn
        ("free", {9}, False),
    ],
)
def test_a_large_machine_is_as_busy_as_the_cpus_in_use(monkeypatch, placement, taken, busy):
    machine = Machine(monkeypatch, taken)
    watch = TrialWatch(plan_of("true | cat", placement))
    machine.spend(10)
    assert is_busy(watch.so_far()) == busy


def test_cells_on_many_cpus_do_not_hide_a_load_on_those_that_most_cells_use(monkeypatch):
    machine = Machine(monkeypatch, {0})
    plan = plan_of("true")
    plan.cells.append(replace(plan.cells[0], name="wide", placement="best-16"))
    watch = TrialWatch(plan)
    machine.spend(10)
    assert is_busy(watch.so_far())


# The trials run on CPU 0.
WHERE = pytest.mark.parametrize(
    ("taken", "lab_on", "others"), [({0}, 5, 1), ({5}, 0, 0), (set(), 0, 0), ({6}, 5, 0)]
)


@WHERE
def test_the_labs_time_is_taken_only_from_the_cpu_that_it_ran_on(
    monkeypatch, taken, lab_on, others
):
    machine = Machine(monkeypatch, taken)
    machine.allow([0])
    watch = TrialWatch(plan_of("true"))
    machine.spend(10, lab_on)
    watch.note_the_lab()
    assert watch.so_far()["other_cpus"] == others


@WHERE
def test_the_labs_preparations_neither_hide_a_load_nor_are_taken_for_one(
    monkeypatch, capsys, taken, lab_on, others
):
    machine = Machine(monkeypatch, taken)
    machine.allow([0])
    glance = TrialWatch(plan := plan_of("true"))
    machine.spend(0.2, lab_on)
    driver._warn_if_busy(plan, glance)
    assert ("other programs used 1.0 of 1 CPU" in capsys.readouterr().err) == bool(others)


def test_the_time_that_it_takes_to_look_hides_no_load(monkeypatch, capsys):
    machine = Machine(monkeypatch, {0})
    machine.allow([0])

    def slowly(path):
        if path == "/proc/1/stat":
            machine.spend(5, lab_on=5)
        return machine.text(path)

    monkeypatch.setattr(sysfs, "read", slowly)
    driver._warn_if_busy(plan := plan_of("true"), TrialWatch(plan))
    assert "other programs used 1.0 of 1 CPU" in capsys.readouterr().err


def test_the_labs_own_children_are_not_taken_for_load(monkeypatch):
    cpu = min(os.sched_getaffinity(0))
    monkeypatch.setattr("bytelab.run.load.threads_of_cores", lambda _: set())
    watch = LoadWatch([cpu])
    spin = ["taskset", "-c", str(cpu), "bash", "-c", "for ((i = 0; i < 300000; i++)); do :; done"]
    before = os.times()
    subprocess.run(spin, check=True)
    load, spent = watch.so_far(), os.times().children_user - before.children_user
    assert load["other_cpus"] * load["seconds"] <= load["seconds"] - spent + 0.05


def test_the_load_of_two_sittings_is_weighted_by_their_lengths():
    quiet = {"seconds": 9, "cpus": 2, "other_cpus": 0, "steal": 0, "throttled": 0}
    busy = quiet | {"seconds": 1, "other_cpus": 2, "thermal_events": 0}
    assert (is_busy(busy), is_busy(combine(quiet, busy))) == (True, False)
    assert combine(quiet, busy)["other_cpus"] == 0.2
