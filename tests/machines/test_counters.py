"""Instructions and cycles from a real perf_event, on the AArch64 machine's emulated PMU.

With one CPU and QEMU's instruction counting, a loop of known length has a known count.
"""

import json
import shutil

import aarch64
import pytest
from emulation import NOBODY

from authoring import write_experiment
from bytelab_analysis.results.metrics import METRICS
from bytelab_analysis.rundir import load_run
from bytelab_analysis.summary import Summary
from scratch import commit_all, git

pytestmark = pytest.mark.machines

MILLION = 10**6
START = 3 * MILLION  # more than the kernel and libc need to start and end a static program
TICKS = 1.01  # the kernel's share has its timer interrupts
# `loop USER THREAD KERNEL` runs so many million instructions, itself and in a second thread, and
# then has the kernel clear so many MiB.
LOOP = r"""
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
static void *spin(void *millions) {
    long count = atol(millions) * 500000;
    if (count)
        __asm__ volatile("1: subs %0, %0, 1; b.ne 1b" : "+r"(count) : : "cc");
    return 0;
}
int main(int argc, char **argv) {
    static char page[4096];
    pthread_t thread;
    pthread_create(&thread, 0, spin, argv[2]);
    spin(argv[1]);
    for (int fd = open("/dev/zero", O_RDONLY), n = atoi(argv[3]) * 256; n--;)
        if (read(fd, page, sizeof(page)) < 0)
            return 1;
    return pthread_join(thread, 0);
}
"""
COMMANDS = {
    "plain": "./loop 50 0 0",
    "pipeline": "./loop 20 10 0 | ./loop 5 15 0",
    "kernel": "./loop 50 0 64",
}


@pytest.fixture(scope="module")
def loop(tmp_path_factory):
    source = tmp_path_factory.mktemp("loop") / "loop.c"
    source.write_text(LOOP)
    return aarch64.compile_c(source, source.with_suffix(""), "-static", "-pthread")


@pytest.fixture(scope="module")
def machine(tmp_path_factory, loop):
    hardware = aarch64.hardware(icount=True, cpus=1)
    with aarch64.boot(hardware, tmp_path_factory.mktemp("machine")) as machine:
        machine.put(loop)
        yield machine


def results(machine, name):
    return {result.name: result for result in Summary(load_run(machine.fetch(name))).results}


def measured(machine, name, commands, **options):
    words = " ".join(f"-n {label} '{command}'" for label, command in commands.items())
    machine.run(f"bytelab measure {words} --metric instructions -r 3 --out {name}", **options)
    return results(machine, name)


def values(result, metric="instructions"):
    found = [*result.values(METRICS[metric]).values()]
    assert len(found) == len(result.samples) > 0, result.facts
    return found


@pytest.fixture(scope="module")
def as_root(machine):
    return measured(machine, "as-root", COMMANDS)


@pytest.fixture(scope="module")
def as_user(machine):
    machine.run("echo 2 >/proc/sys/kernel/perf_event_paranoid; rm -rf .cache")
    machine.run("install -m 4755 loop as-owner")
    commands = COMMANDS | {"set-user-id": "env ./as-owner 50 0 0"}
    return measured(machine, "as-user", commands, user=NOBODY, status=1)


@pytest.mark.parametrize("metric", ["instructions", "cycles"])
@pytest.mark.parametrize("name", ["plain", "pipeline"])
def test_a_known_loop_gives_its_count_with_every_stage_and_thread(as_root, name, metric):
    assert as_root[name].counter_scope == "user and kernel"
    for count in values(as_root[name], metric):
        assert 50 * MILLION < count < 50 * MILLION * TICKS + 2 * START


def test_root_counts_the_kernels_work(as_root):
    assert min(values(as_root["kernel"])) > max(values(as_root["plain"])) + 3 * MILLION


@pytest.mark.parametrize(
    ("name", "most"), [("plain", 0.002), ("pipeline", 0.002), ("kernel", 0.05)]
)
def test_a_user_at_paranoid_2_counts_user_space_alone(as_user, name, most):
    assert as_user[name].counter_scope == "user only"
    assert values(as_user[name]) == pytest.approx([50 * MILLION] * 3, rel=most)


def test_work_from_which_the_kernel_takes_the_counters_gets_no_figure(as_user):
    assert not as_user["set-user-id"].values(METRICS["instructions"])
    assert "set-user-ID" in as_user["set-user-id"].facts["no_instructions"]


def test_a_user_at_paranoid_3_is_refused_with_the_remedy(machine):
    machine.run("echo 3 >/proc/sys/kernel/perf_event_paranoid")
    done = machine.run("bytelab measure true --metric cycles --out refused", status=2, user=NOBODY)
    assert "perf_event_paranoid is 3" in done.stderr
    assert "sysctl kernel.perf_event_paranoid=1" in done.stderr


def test_the_labs_workloads_count_what_they_time(machine, tmp_path):
    """One instruction takes this machine one nanosecond, so a timed part's count is its time."""
    cells = {
        "pipe": "pipe-write | pipe-read --time 3",
        "sweep": "memcpy-sweep --copy libc --size 64,4K --time 3",
        "python": "memcpy-view.py --size 4K --time 3",
        "offsets": "fsread-loop --file /lab/data --offsets 0,16 --time 3",
    }
    body = "".join(
        f'[[experiment.cell]]\nname = "{k}"\ncommand = "{v}"\n' for k, v in cells.items()
    )
    machine.put(write_experiment(tmp_path, body, timer="self", turn_ms=3))
    machine.run(
        "head -c 4M /dev/zero >data; bytelab run trial.toml --rounds 2 --no-profile --out own"
    )
    found = results(machine, "own")
    assert len(found) == 6
    for result in found.values():
        paces = [sample.ns / sample.bytes for sample in result.ok]
        assert values(result) == pytest.approx(paces, rel=0.1), result.name


@pytest.fixture(scope="module")
def project(machine, loop, tmp_path_factory):
    """Its tags `equal` and `more` do as much work as `base`, and a tenth more."""
    folder = tmp_path_factory.mktemp("project")
    shutil.copy(loop, folder)
    write_experiment(folder, command="./loop $(cat work) 0 0", shell=True, timer="wall")
    (folder / "work").write_text("100")
    git(commit_all(folder), "tag", "base")
    for tag, work in (("equal", "0100"), ("more", "110")):
        (folder / "work").write_text(work)
        git(folder, "commit", "--all", "--no-gpg-sign", "--message", tag)
        git(folder, "tag", tag)
    machine.put(shutil.make_archive(folder, "tar", folder))
    machine.run(f"rm -rf .cache; mkdir project; tar -xf {folder.name}.tar -C project")
    return "--source project --build true --only project/trial.toml --metric instructions"


@pytest.mark.parametrize(("head", "status", "gain"), [("equal", 0, 1), ("more", 1, 1 / 1.1)])
def test_a_gate_fails_a_tenth_more_work_and_passes_equal_work(machine, project, head, status, gain):
    machine.run(f"bytelab gate base {head} {project} --out gate-{head}", status=status)
    (cell,) = json.loads((machine.fetch(f"gate-{head}") / "gate.json").read_text())["cells"]
    assert (cell["metric"], cell["outcome"]) == ("instructions", "slower" if status else "passed")
    assert cell["ratio"]["median"] == pytest.approx(gain, rel=0.015)
