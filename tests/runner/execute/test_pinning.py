"""The sides of a pair share one CPU, but only where none of them could use two."""

import os

import pytest

from bytelab.execute.footprints.pinning import Pinning
from bytelab.execute.processes.running import why_unwatchable
from bytelab_analysis.model import Cell, Footprint, Plan, Trial
from bytelab_analysis.wording.premises import premise_notes
from watched import PYTHON, carried_out, compiled, footprint, without_ptrace

ALL = os.sched_getaffinity(0)
# It spins, and writes down the CPUs that it may use. Asking by system call would rule pinning out.
WORK = r"""#include <stdio.h>
#include <string.h>
int main(int argc, char **argv) {
    char line[4096];
    for (FILE *status = fopen("/proc/self/status", "r"); fgets(line, sizeof(line), status);)
        if (argc > 1 && !strncmp(line, "Cpus_allowed_list:\t", 19))
            fputs(line + 19, fopen(argv[1], "a"));
    for (volatile long i = 0; i < 4000000; i++);
    return 0;
}"""
THREAD = """#include <pthread.h>
void *idle(void *_) { return 0; }
int main() { pthread_t t; pthread_create(&t, 0, idle, 0); return pthread_join(t, 0); }"""


@pytest.fixture
def folder(tmp_path):
    if why := why_unwatchable():
        pytest.skip(why)
    if len(ALL) < 2:
        pytest.skip("needs two CPUs")
    compiled(tmp_path / "work", WORK)
    return tmp_path


def pair(folder, first, second, rounds=1, **keys):
    cells = (("a", first), ("b", second))
    body = "\n".join(f"[[experiment.cell]]\nname = '{n}'\ncommand = '{c}'" for n, c in cells)
    return carried_out(folder, body, rounds, **{"shell": False} | keys)


def cpus(path):
    """Returns each run's list of CPUs, without the watched run's."""
    return path.read_text().split()[1:]


def test_a_shell_that_waits_for_its_children_is_serial(folder):
    # On a busy machine the shell may not be asleep yet, and the lab then errs on the safe side.
    assert any(footprint(folder, "./work; ./work; true").serial for _ in range(5))


@pytest.mark.parametrize(
    "command", ["./work & ./work; wait", "./work | cat", "./thread", "nproc; ./work; true"]
)
def test_what_could_use_two_cpus_is_not_serial_even_if_it_was_given_one(folder, command):
    compiled(folder / "thread", THREAD, "-pthread")
    os.sched_setaffinity(0, [min(ALL)])
    try:
        assert not footprint(folder, command).serial
    finally:
        os.sched_setaffinity(0, ALL)


def test_a_command_that_is_parallel_once_it_has_a_cache_is_not_serial(folder):
    command = "if [ -e cache ]; then ./work & ./work; wait; else : >cache; exec ./work; fi"
    assert not footprint(folder, command).serial


def test_the_client_of_a_server_is_not_serial(folder):
    make = "import socket; s = socket.socket(socket.AF_UNIX); s.{}('sock')"
    serve = make.format("bind") + "; s.listen(); import os, time; os.fork() or time.sleep(60)"
    client = f'exec {PYTHON} -c "{make.format("connect")}"'
    assert not footprint(folder, client, prepare=f'{PYTHON} -c "{serve}"').serial


def test_serial_sides_share_a_cpu_that_changes_between_rounds_and_the_results_say_so(folder):
    summary = pair(folder, "./work a", "./work b", rounds=8)
    assert cpus(folder / "a") == cpus(folder / "b")
    assert len({int(cpu) for cpu in cpus(folder / "a")}) == 2
    assert any("pinned to one CPU" in note for note in premise_notes(summary))
    assert os.sched_getaffinity(0) == ALL


def test_one_parallel_side_leaves_every_side_free(folder):
    summary = pair(folder, "./work a", "./work | cat")
    assert not cpus(folder / "a")[0].isdigit()
    assert not premise_notes(summary)


def test_what_precedes_a_pinned_run_keeps_every_cpu(folder):
    pair(folder, "./work a", "./work b", rounds=2, before_each="./work before")
    assert all(cpu.isdigit() for cpu in cpus(folder / "a"))
    assert not any(cpu.isdigit() for cpu in cpus(folder / "before"))


def test_the_shared_cpu_is_one_of_those_given(folder, bytelab):
    bytelab("measure", "--rounds=5", f"--cpus={min(ALL)}", "./work a", "./work b")
    assert set(cpus(folder / "a")) == {str(min(ALL))}


def test_what_could_not_be_watched_is_not_pinned(folder, bytelab):
    bytelab("measure", "--rounds=1", "./work a", "./work b", prefix=without_ptrace(folder))
    assert not any(cpu.isdigit() for cpu in cpus(folder / "a"))


@pytest.mark.parametrize("other_is_serial", [True, False])
def test_a_resumed_run_knows_the_sides_that_it_does_not_watch_again(other_is_serial):
    cells = [Cell("x", name, {}, [], placement="free") for name in "ab"]
    pinning, trial = Pinning(), Trial("t", cells[0].id, 20)
    saved = {("x", "b", "native"): Footprint(serial=other_is_serial)}
    pinning.expect(Plan(1, 8, [], cells, []), saved)
    pinning.learn(cells[0], trial, True)
    assert (pinning.cpu_for(cells[0], trial, [3]) == 3) == other_is_serial
