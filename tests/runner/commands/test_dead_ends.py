"""Damaged runs, full disks, closed terminals and kills: the result, or a message with the cause."""

import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from bytelab_analysis.errors import InputError
from bytelab_analysis.report import render_report
from bytelab_analysis.rundir import load_run
from folders import FROZEN

LAB = [sys.executable, "-m", "bytelab"]
MEASURE = ["measure", "--rounds", "6", "--out", "run", "true"]


@pytest.fixture
def saved(tmp_path):
    return shutil.copytree(FROZEN / "run-1", tmp_path / "saved")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_repeated_lines_count_once(saved):
    before, file = load_run(saved).samples, saved / "samples.jsonl"
    lines = file.read_text().splitlines(keepends=True)
    for repeated in (lines * 2, [line for line in lines for _ in range(2)]):
        file.write_text("".join(repeated))
        assert load_run(saved).samples == before


def test_two_different_samples_of_one_round_are_refused(saved):
    file = saved / "samples.jsonl"
    first = json.loads(file.read_text().splitlines()[0])
    file.write_text(file.read_text() + json.dumps(first | {"ns": first["ns"] + 1}) + "\n")
    with pytest.raises(InputError, match="two runs cannot be joined"):
        load_run(saved)


@pytest.mark.parametrize("ns", [10**400, 1 << 63, 0, -1], ids=["10^400", "2^63", "0", "-1"])
def test_an_absurd_time_is_refused_with_its_line(saved, ns):
    file = saved / "samples.jsonl"
    first, rest = file.read_text().split("\n", 1)
    file.write_text(json.dumps(json.loads(first) | {"ns": ns}) + "\n" + rest)
    with pytest.raises(InputError, match="line 1 is damaged"):
        load_run(saved)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("plan.json", {"targets": []}),
        ("plan.json", {"margin": -1}),
        ("manifest.json", {"source": "text"}),
        ("manifest.json", {"machine": []}),
    ],
)
def test_a_damaged_plan_or_manifest_is_named(saved, name, change):
    (saved / name).write_text(json.dumps(json.loads((saved / name).read_text()) | change))
    with pytest.raises(InputError, match=f"{name}: damaged"):
        load_run(saved)


@pytest.mark.parametrize("how", ["pipe", "terminal", "closed"])
def test_a_reader_that_has_gone_costs_no_samples(tmp_path, how):
    reader, writer = pty.openpty() if how == "terminal" else os.pipe()
    os.close(reader)
    prefix = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"] if how == "closed" else []
    done = subprocess.run([*prefix, *LAB, *MEASURE], cwd=tmp_path, stdout=writer, stderr=writer)
    os.close(writer)
    run = load_run(tmp_path / "run")
    assert (done.returncode, run.partial) == (0, False)
    assert sum(s.status == "ok" and not s.control for s in run.samples) == 6
    assert (run.path / "report/index.html").exists()


def test_results_that_cannot_be_stored_are_an_error(bytelab, saved):
    full = ["sh", "-c", 'exec "$@" >/dev/full', "sh"]
    done = bytelab("export", saved, "--format", "csv", prefix=full, status=1)
    assert done.stderr == "bytelab: standard output: No space left on device\n"


def test_a_report_that_does_not_fit_leaves_the_earlier_one_whole(bytelab, saved, tmp_path):
    """A limit on the size of files stands in for a full disk: the pictures fit, the page not."""
    out = tmp_path / "report"
    render_report([load_run(saved)], out, ["The earlier one."])
    (out / "notes.txt").write_text("mine")
    before = contents(out)
    limit = ["prlimit", f"--fsize={len(before[out / 'index.html']) - 1000}"]
    done = bytelab("report", saved, "--out", "report", prefix=limit, status=1)
    assert "bytelab: report: File too large" in done.stderr
    assert contents(out) == before


def test_an_interruption_among_the_renames_does_not_mix_two_reports(saved, tmp_path, monkeypatch):
    out, run, replace = tmp_path / "report", load_run(saved), Path.replace

    def interrupted_once(draft, target):
        replace(draft, target)
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        render_report([run], out, ["The new one."])
    assert all("The new one." in (out / name).read_text() for name in ("index.html", "report.md"))


STALLING = """
from bytelab.cli import main
from bytelab_analysis.profiles import flamegraph
flamegraph._draw = lambda lines, path, *_: (path.parent.mkdir(parents=True), input())
main()
"""


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


@pytest.mark.parametrize(
    "words",
    [
        ["import", "/dev/stdin", "--out", "work/run"],
        ["replay", "/dev/stdin", "--out", "work/run"],
        ["bundle", FROZEN / "run-1", "--out", "work/b.tgz"],
        ["report", FROZEN / "run-1", "--out", "work"],
    ],
    ids=lambda words: words[0],
)
def test_a_kill_leaves_no_temporary_tree(tmp_path, words):
    """Each is killed as it waits: for its input, or for the program that draws flamegraphs."""
    work = tmp_path / "work"
    env = os.environ | {"XDG_CACHE_HOME": str(work), "TMPDIR": str(work)}

    def trees():
        return [*work.glob("*bytelab-*"), *work.glob("bytelab/scratch/*")]

    command = [sys.executable, "-c", STALLING, *words]
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdin=subprocess.PIPE) as lab:
        wait_until(lambda: any(any(tree.glob("*")) for tree in trees()))
        lab.send_signal(signal.SIGKILL)
    wait_until(lambda: not trees())


def test_a_folder_of_runs_is_answered_with_one_of_them(saved, tmp_path):
    with pytest.raises(InputError, match=f"name the runs in it, such as {saved}"):
        load_run(tmp_path)


def test_a_run_whose_name_is_not_utf_8_gets_its_report(saved, tmp_path):
    run = load_run(saved.rename(tmp_path / os.fsdecode(b"caf\xe9")))
    render_report([run], tmp_path / "report", [run.name])
    assert "caf\ufffd" in (tmp_path / "report/index.html").read_text()
