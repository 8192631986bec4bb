import json
import shutil

import pytest

from nightly import nightly_runs


def test_a_change_is_dated_and_set_beside_what_else_differed(tmp_path, bytelab):
    runs = sorted(nightly_runs(tmp_path / "runs"))  # as a shell sorts them: night-10 before night-2
    [change] = json.loads(bytelab("history", *runs, "--json").stdout)["changes"]
    assert (change["run"], change["experiment"], change["cell"]) == ("night-12", "trial", "n=1")
    assert 0.82 < change["low"] < change["ratio"] < change["high"] < 0.88
    assert change["differences"] == [
        {"key": "machine.kernel.release", "before": "6.12", "after": "6.13"}
    ]
    assert not (tmp_path / "history").exists()

    out = bytelab("history", *runs).stdout
    page = (tmp_path / "history/index.html").read_text()
    for text in (out, page):
        assert "trial n=1 became slower, from night-12 (2026-01-13) on: 0.8" in text
        assert "kernel: 6.12 → 6.13" in text
    assert page.count("<polyline") == 6  # the change, the machine's pace and four cells
    bytelab("history", *reversed(runs), "--out", "again")
    assert (tmp_path / "again/index.html").read_text() == page


def test_machines_are_kept_apart_though_their_runs_share_names(tmp_path, bytelab):
    steady = nightly_runs(tmp_path / "a", cpu="One CPU", factor=1)
    faster = nightly_runs(tmp_path / "b", cpu="Another CPU", factor=1.3, changed_at=5)
    found = json.loads(bytelab("history", *steady, *faster, "--json").stdout)
    assert [len(machine["runs"]) for machine in found["machines"]] == [20, 20]
    [change] = found["changes"]
    assert (change["machine"], change["run"]) == ("Another CPU", str(faster[5]))
    assert change["ratio"] == pytest.approx(1.3, rel=0.03)


def test_a_damaged_run_is_named_and_a_copy_counts_once(tmp_path, bytelab):
    runs = nightly_runs(tmp_path / "runs", nights=4)
    (runs[1] / "plan.json").write_text("{")
    copy = shutil.copytree(runs[0], tmp_path / "copy")
    done = bytelab("history", *runs, copy)
    assert "night-1/plan.json: damaged" in done.stderr
    assert "3 runs of 4 cells. Finding a change takes 3 runs on each side" in done.stdout
    assert "damaged" in bytelab("history", runs[1], status=2).stderr
