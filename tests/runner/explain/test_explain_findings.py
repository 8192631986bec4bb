"""Each kind of finding, on a program that has the habit and on a twin that has not."""

import json
import os
import random
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from folders import ROOT
from made_up_machine import MACHINE, plant

HERE = Path(__file__).parent
EXAMPLES = ROOT / "examples"
HABITS = {
    "offset": ("offset-cliff", "page offset 16 and the file's bytes at 0, a distance of 16"),
    "position": ("offset-cliff", "page offset 0 and the file's bytes at 4080, a distance of 16"),
    "vectored": ("offset-cliff", "3.88 MiB of reads"),
    "thread": ("offset-cliff", "4.00 MiB of reads"),
    "small-reads": ("small-io", "511 consecutive reads"),
    "scattered": ("small-io", "of 256 B on average"),
    "small-pipe": ("small-pipe", "holds 64 KiB"),
    "fresh-memory": ("page-faults", "4.00 MiB of newly mapped memory"),
    "relay": ("copy-through", "4.00 MiB went from"),
    "edit": ("copy-through", "4.00 MiB went from"),
    "vmsplice-again": ("vmsplice-reuse", "3 vmsplice calls"),
    "resize": ("failed-tuning", "F_SETPIPE_SZ with EBADF"),
    "advise": ("failed-tuning", "MADV_SEQUENTIAL) with EINVAL"),
    "vmsplice-file": ("failed-tuning", "vmsplice with EBADF"),
}


def compile_c(source, program):
    flags = ["-O1", "-D_GNU_SOURCE", "-pthread", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["cc", *flags, "-o", program, source], check=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("habits")
    (folder / "data").write_bytes(random.Random(1).randbytes(4 << 20))
    return folder


def explain(folder, script, machine=MACHINE):
    """The findings of each program. One trace of a whole script is quicker than one of each."""
    env, _ = plant(folder / "cache", machine)
    done = subprocess.run(
        [sys.executable, "-m", "bytelab", "explain", "--json", "--", "sh", "-ec", script],
        cwd=folder,
        env=os.environ | env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr
    findings = json.loads(done.stdout)["findings"]
    return lambda program: [f for f in findings if f["program"] == program]


@pytest.fixture(scope="module")
def of_habit(folder):
    compile_c(HERE / "habits.c", folder / "habits")
    lines = []
    for habit in HABITS:
        for twin, mark in (("bad", "-"), ("good", "+")):
            (folder / f"{habit}{mark}").symlink_to("habits")
            lines.append(f"./{habit}{mark} {habit} {twin} data > out")
    return explain(folder, "\n".join(lines))


@pytest.mark.parametrize("habit", HABITS)
def test_a_bad_habit_gets_its_one_finding(of_habit, habit):
    kind, evidence = HABITS[habit]
    [finding] = of_habit(f"{habit}-")
    assert finding["kind"] == kind
    assert evidence in finding["evidence"]
    assert finding["fix"]


@pytest.mark.parametrize("habit", HABITS)
def test_its_twin_gets_none(of_habit, habit):
    assert of_habit(f"{habit}+") == []


def test_the_estimate_is_the_count_times_this_machines_cost(of_habit):
    assert of_habit("small-reads-")[0]["estimated_loss_ns"] == 511 * MACHINE.costs["file-read"]
    assert of_habit("offset-")[0]["estimated_loss_ns"] == (4 << 20) * 2 * MACHINE.costs["copy"]


def test_the_worked_example_names_the_cliff_only_where_there_is_one(folder):
    for name in ("slurp", "slurp-fixed"):
        compile_c(EXAMPLES / f"{name}.c", folder / name)
    script = "./slurp data; ./slurp-fixed data"
    with_cliff = explain(folder, script)
    losses = [finding["estimated_loss_ns"] for finding in with_cliff("slurp")]
    assert with_cliff("slurp")[0]["kind"] == "offset-cliff"
    assert losses == sorted(losses, reverse=True)
    assert "offset-cliff" not in [f["kind"] for f in with_cliff("slurp-fixed")]
    without = explain(folder, script, replace(MACHINE, cliffs=[]))
    assert "offset-cliff" not in [f["kind"] for f in without("slurp")]


def test_real_programs_get_true_findings_and_few(folder):
    (folder / "snake").symlink_to(os.path.realpath(sys.executable))
    copy = "open('out', 'wb').write(open('data', 'rb').read())"
    script = [
        "dd if=data of=/dev/null bs=512 count=1000",
        "cat data > /dev/null",
        "pv -q data > /dev/null",
        "head -c 1M data > part; tr a b < part > out",
        "gzip -1 < part > out",
        "tar cf out data",
        f"./snake -I -S -c {shlex.quote(copy)}",
    ]
    found = explain(folder, "\n".join(script), replace(MACHINE, cliffs=[]))

    def kinds(program):
        return {finding["kind"] for finding in found(program)}

    assert kinds("dd") == {"small-io"}
    assert kinds("cat") | kinds("pv") | kinds("tr") | kinds("gzip") <= {"failed-tuning"}
    assert kinds("tar") == {"copy-through"}
    assert kinds("snake") - {"page-faults"} == {"copy-through"}
