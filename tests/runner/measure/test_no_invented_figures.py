"""A figure is shown only if it was measured, and of the thing that it is said to be of."""

import io
import json
import os
import re
import sys
from pathlib import Path

import pytest

from bytelab.execute.processes.failures import NoResult
from bytelab.execute.set_up import cold
from bytelab.measure.cells import MeasureSettings, define
from bytelab.revisions.judge import judge
from bytelab.terminal.console import show
from bytelab_analysis.export import export_run
from bytelab_analysis.report.brief import brief_account
from bytelab_analysis.rundir import load_run
from bytelab_analysis.summary import Summary
from synthetic import synthetic_run


def exported(run, kind):
    export_run(run, kind, out := io.StringIO())
    return out.getvalue()


def user_time(is_large):
    return {"ns": 10**8, "metrics": {"user_ns": 69_100_000 if is_large else 0}}


@pytest.mark.parametrize("metric", ["", "user_ns"])
def test_no_medium_gives_a_ratio_against_a_time_of_nothing(tmp_path, capsys, metric):
    definition = define(["true", "sleep 0"], MeasureSettings())
    run = synthetic_run(tmp_path / "run", [definition], lambda c, _: user_time(c.name != "true"))
    run.plan.metric = metric
    show(brief_account(run))
    terminal = capsys.readouterr().out
    assert "more" in terminal
    for text in (terminal, exported(run, "markdown"), exported(run, "summary")):
        assert not re.search(r"69\.1x|0\.0145x", text)
    judged = json.loads(exported(run, "json"))["comparisons"][0]["metrics"]["user_ns"]
    assert [judged[key] for key in ("ratio", "low", "high", "verdict")] == [*[None] * 3, "slower"]


def test_an_imported_time_of_nothing_gives_no_ratio(tmp_path, bytelab):
    results = [{"command": c, "times": [t] * 10} for c, t in (("a", 0.0), ("b", 0.01))]
    (tmp_path / "h.json").write_text(json.dumps({"results": results}))
    assert not re.search(r"\dx", bytelab("import", "h.json", "--out", "run").stdout)


def test_a_gate_fails_a_head_that_goes_from_nothing_to_a_lot(tmp_path):
    definition, sides = define(["true"], MeasureSettings()), ["base", "head"]
    run = synthetic_run(
        tmp_path / "run", [definition], lambda _, t: user_time(t.target == "head"), 20, sides
    )
    run.plan.metric, run.plan.kind = "user_ns", "gate"
    run.samples[:] = [sample for sample in run.samples if not sample.control]
    [cell] = judge(Summary(run))
    assert (cell.outcome, cell.ratio) == ("slower", None)
    assert cell.reason == "user time went from 0 ns to 69.1 ms"


def test_a_shell_that_the_lab_added_is_not_the_commands_memory(tmp_path, bytelab):
    def peaks(name, *commands):
        bytelab("measure", "-r", 3, "--out", name, *commands)
        results = Summary(load_run(tmp_path / name)).results
        return [max(s.metrics.get("peak_rss_bytes", 0) for s in r.ok) for r in results]

    [alone] = peaks("a", "sleep 0")
    large = f"{sys.executable} -c 'b\"x\" * (32 << 20)' >/dev/null"
    plain, unknown, own = peaks("b", "sleep 0", "sleep 0 >/dev/null", large)
    assert plain == pytest.approx(alone, rel=0.3)
    assert (unknown, own > 32 << 20) == (0, True)


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="the kernel does not count reads")
@pytest.mark.parametrize("byte", [b"x", b"\0"])
def test_a_file_is_not_cold_if_reading_it_takes_no_device(tmp_path, monkeypatch, byte):
    """As on ZFS: mincore finds no page, and dropping them leaves the file in memory."""
    (tmp_path / "file").write_bytes(byte * (1 << 16))
    monkeypatch.setattr(cold, "_resident", lambda *_: False)
    monkeypatch.setattr(cold, "_drop", lambda _: None)
    with pytest.raises(NoResult, match="stays in memory"):
        cold.evict(tmp_path)


def test_holes_do_not_keep_a_file_from_being_cold(tmp_path):
    (tmp_path / "probe").write_bytes(b"x" * 8192)
    try:
        cold.evict(tmp_path / "probe")
    except NoResult:
        pytest.skip("the temporary folder is not on a disk")
    with (tmp_path / "sparse").open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, 4 << 20)
        os.pwrite(file.fileno(), b"x" * 8192, 8 << 20)
    cold.evict(tmp_path)
    with (tmp_path / "sparse").open("rb") as file:
        assert not cold._resident(file.fileno(), 8 << 20)
