"""The lab on 16 CPUs. Where each task ran is taken from a trace of the scheduler.

CPUs 2n and 2n + 1 are one core. CPUs 0 to 7 are one L3 and one NUMA node, and 8 to 15 the other.
"""

import itertools
import json
import re
import shlex
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from emulation import Machine
from many_cpus import MANY_CPUS

from bytelab_analysis.decisions.quality import is_busy
from bytelab_analysis.rundir import Run, load_run

pytestmark = pytest.mark.machines

EVENTS = "/sys/kernel/tracing/events"
HISTOGRAMS = {
    "sched/sched_switch": "prev_comm,prev_pid,common_cpu",
    "task/task_newtask": "common_pid,pid",
}
RELATIONS = {
    "same-cpu": lambda a, b: a == b,
    "sibling": lambda a, b: a != b and a // 2 == b // 2,
    "same-l3": lambda a, b: a // 2 != b // 2 and a // 8 == b // 8,
    "other-l3": lambda a, b: a // 8 != b // 8,
}
# One of each kind of cell that needs many CPUs, as arguments of `labelled.run`.
SOME = """'pipe-placement', 'kernel-mmap', 'fizzbuzz-threads', keep=lambda cell:
    cell.params.get('threads') == 4 or cell.params.get('name') == 'write-read'"""
FILES = """
[[experiment]]
name = "files"
command = "cat {name}"
cell = [{ name = "near" }, { name = "far" }, { name = "/dev/shm/far" }]
"""
NODES_OF = """
import mmap, re, sys
with open(sys.argv[1]) as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as pages:
    pages.read()
    mapping = re.search(sys.argv[1] + " .*", open("/proc/self/numa_maps").read())[0]
    print(*re.findall(r"N(\\d)=", mapping))
"""
numbers = itertools.count()


@dataclass
class Traced:
    run: Run
    cpus: dict[str, list[set[int]]]  # by trial, those on which each stage's tasks ran

    def trials(self):
        """Yields the cell, the first sample and the stages' CPUs of each trial that gave one."""
        cells = {cell.id: cell for cell in self.run.plan.cells}
        samples = {s.trial: s for s in reversed(self.run.samples) if s.status == "ok"}
        for trial in self.run.plan.trials:
            if trial.id in samples:
                yield cells[trial.cell], samples[trial.id], self.cpus[trial.id]

    def used(self, experiment):
        stages = (
            s for cell, _, each in self.trials() if cell.experiment == experiment for s in each
        )
        return set().union(*stages)

    def unmeasured(self):
        return {(s.experiment, s.cell): s.reason for s in self.run.samples if s.status != "ok"}


def booted(folder, options=""):
    machine = Machine(replace(MANY_CPUS, boot=f"{MANY_CPUS.boot} {options}"), folder)
    machine.put(Path(__file__).with_name("labelled.py"))
    machine.run("mount -t tracefs none /sys/kernel/tracing; echo 4000000 >/proc/sys/kernel/pid_max")
    machine.run(f"printf %s {shlex.quote(FILES)} >files.toml")
    for event, keys in HISTOGRAMS.items():
        machine.run(f"echo hist:keys={keys}:size=131072 >{EVENTS}/{event}/trigger")
    return machine


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    with booted(tmp_path_factory.mktemp("many")) as machine:
        listed = machine.run("lscpu --parse=CPU,CORE,NODE,CACHE | grep -v '#'").stdout.split()
        seen = [tuple(map(int, re.split("[,:]+", line))) for line in listed]
        assert [(*row[:3], row[-1]) for row in seen] == [
            (n, n // 2, n // 8, n // 8) for n in range(16)
        ]
        yield machine


def traced(machine, code, before=""):
    """Runs Python code that makes the run `run`."""
    name = f"traced-{next(numbers)}"
    machine.run(
        f"""{before}
        python -c {shlex.quote(f"import labelled; {code}")} 2>&1
        mkdir {name}; mv run keepers {name}
        cat {" ".join(f"{EVENTS}/{event}/hist" for event in HISTOGRAMS)} >{name}/trace""",
        timeout=5400,
    )
    folder = machine.fetch(name)
    trace = (folder / "trace").read_text()
    assert re.findall(r"Dropped: (\d+)", trace) == ["0", "0"]
    children, ran_on = defaultdict(list), defaultdict(set)
    for parent, child in re.findall(r"common_pid: +(\d+), pid: +(\d+)", trace):
        children[int(parent)].append(int(child))
    for comm, pid, cpu in re.findall(r"comm: (.*), prev_pid: +(\d+), common_cpu: +(\d+)", trace):
        if not comm.startswith("bytelab-keeper"):  # a stage has that name until it is placed
            ran_on[int(pid)].add(int(cpu))

    def of_family(pid):
        return ran_on[pid].union(*map(of_family, children[pid]))

    keepers = map(str.split, (folder / "keepers").read_text().splitlines())
    cpus = {trial: [*map(of_family, sorted(children[int(pid)]))] for pid, trial in keepers}
    return Traced(load_run(folder / "run"), cpus)


def assert_placed(traced):
    """Every pinned trial ran on the CPUs that it names, and they are related as its cell says."""
    pinned = [trial for trial in traced.trials() if trial[0].placement != "free"]
    assert pinned
    for cell, sample, stages in pinned:
        named = json.loads(f"[{sample.facts['cpus']}]")
        if cell.placement.startswith("best-"):
            assert stages == [set(named)], cell.id
            assert len({cpu // 2 for cpu in named}) == cell.params["threads"], cell.id
        else:
            assert stages == [{cpu} for cpu in named], cell.id
        if cell.placement in RELATIONS:
            assert RELATIONS[cell.placement](*named), cell.id


def nodes_of(machine, path):
    return machine.run(f"python -I -S -c {shlex.quote(NODES_OF)} {path}").stdout.split()


@pytest.fixture(scope="module")
def quick(machine):
    words = ["bytelab", "bench-all", "--quick", "--rounds", "1", "--out", "run"]
    return traced(machine, f"import sys, bytelab.cli; sys.argv = {words}; bytelab.cli.main()")


@pytest.fixture(scope="module")
def crowded(machine):
    """Each experiment of every tier, with each of its placements and numbers of threads."""
    return traced(machine, "labelled.run('*', keep=labelled.needs_many_cpus())")


def test_a_quick_run_has_no_failure_and_runs_where_it_says(quick):
    assert {sample.status for sample in quick.run.samples} <= {"ok", "skipped"}, quick.unmeasured()
    assert {experiment for experiment, _ in quick.unmeasured()} <= {"gup-pin"}  # a kernel's option
    assert not quick.run.partial
    assert_placed(quick)


def test_the_manifest_and_the_report_have_the_topology(machine, quick):
    topology = quick.run.manifest["machine"]["cpu"]["topology"]
    assert [topology[key] for key in ("cpus", "cores", "l3_domains", "numa_nodes")] == [16, 8, 2, 2]
    assert quick.run.manifest["cpus"][:8] == [2, 4, 6, 0, 8, 10, 12, 14]
    assert "CPUs 16 · cores 8 · NUMA nodes 2" in (quick.run.path / "report/index.html").read_text()


def test_every_placement_and_threaded_cell_runs_where_it_says(crowded):
    assert crowded.unmeasured() == {}
    assert_placed(crowded)
    assert {cell.placement for cell, *_ in crowded.trials()} >= {*RELATIONS, "best-4", "free"}
    assert crowded.used("kernel-mmap") == {2, 4, 6, 0}
    for experiment in ("fizzbuzz-threads", "kernel-pipe-crowd", "kernel-jobserver"):
        assert len(crowded.used(experiment)) >= 4


def test_a_list_of_cpus_across_nodes_is_followed_in_its_order(machine):
    given = [10, 4, 12, 14, 11]
    run = traced(machine, f"labelled.run({SOME}, cpus={given})")
    assert run.unmeasured() == {}
    assert_placed(run)
    assert run.used("kernel-mmap") == set(given[:4])
    assert run.used("fizzbuzz-threads") <= set(given)


def test_commands_read_their_files_from_their_own_node_and_a_busy_sibling_is_noticed(machine):
    machine.run(
        """taskset -c 10 head -c 1M /dev/zero >near
        for file in far /dev/shm/far; do taskset -c 2 head -c 1M /dev/zero >$file; done"""
    )
    assert nodes_of(machine, "/lab/far") == nodes_of(machine, "/dev/shm/far") == ["0"]
    hog = "taskset -c 11 sh -c 'while :; do :; done' & trap 'kill $!' EXIT"
    run = traced(machine, "labelled.run('files.toml', cpus=[10, 12])", before=hog)
    assert run.used("files") == {10}
    for path in ("/lab/near", "/lab/far", "/dev/shm/far"):
        assert nodes_of(machine, path) == ["1"], path
    assert is_busy(run.run.manifest["load"] | {"steal": 0})


def test_isolated_offline_and_forbidden_cpus(tmp_path):
    with booted(tmp_path, "isolcpus=8-15") as machine:
        run = traced(machine, f"labelled.run({SOME})")
        assert run.unmeasured() == {}
        assert_placed(run)
        assert run.used("kernel-mmap") == {8, 10, 12, 14}
        assert len(run.used("fizzbuzz-threads")) > 2
        assert max(run.used("fizzbuzz-threads")) < 8
        assert run.run.manifest["machine"]["cpu"]["topology"]["cpus"] == 16

        confine = """echo 0 >/sys/devices/system/cpu/cpu10/online
            cd /sys/fs/cgroup; echo +cpuset >cgroup.subtree_control; mkdir lab
            echo 3-7,9-12 >lab/cpuset.cpus; echo $$ >lab/cgroup.procs; cd /lab"""
        run = traced(machine, f"labelled.run({SOME})", before=confine)
        assert run.unmeasured() == {}
        assert_placed(run)
        used = set().union(*(stage for stages in run.cpus.values() for stage in stages))
        assert used <= {3, 4, 5, 6, 7, 9, 11, 12}
