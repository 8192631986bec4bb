"""`bytelab import`."""

import contextlib
import gzip
import json
import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bytelab.perf.access import probe_perf
from bytelab_analysis.errors import InputError
from bytelab_analysis.harnesses.hyperfine import parse_hyperfine
from bytelab_analysis.importing import import_files
from bytelab_analysis.profiles import Profiles
from bytelab_analysis.profiles.stacks import Stacks
from bytelab_analysis.rundir import load_run
from bytelab_analysis.summary import Summary, paired_ratios

SCRIPT = "é 1 1.0: 5 cycles:\n\t1 leaf+0x1 (/a)\n\t2 main (/a)\n\né 1 2.0: 7 cycles:\n\t2 main (/a)"
FOLDED = "é;main;leaf 5\né;main 7"


def hyperfine(**commands):
    results = [{"command": name, **fields} for name, fields in commands.items()]
    return json.dumps({"results": results}, indent=1, ensure_ascii=False)


def imported(folder, *files):
    import_files(files, folder / "run", {}, os.environ["PATH"], str)
    return load_run(folder / "run")


def from_bytes(folder, data):
    (folder / "input").write_bytes(data)
    return imported(folder, folder / "input")


def test_files_of_every_kind_become_one_run_with_a_report(bytelab, tmp_path):
    times = {"times": [0.1, 0.11, 0.12, 0.1, 0.11, 0.12]}
    slow = {"times": [0.3, 0.31, 0.32, 0.3, 0.31, 0.32, 0.33]}
    (tmp_path / "a.txt").write_text(hyperfine(**{f"{tmp_path}/fast": times, "<b>slow": slow}))
    (tmp_path / "b.json").write_text(FOLDED)
    arguments = ("import", "a.txt", "b.json", "/dev/stdin", "--out", "run")
    done = bytelab(*arguments, input=SCRIPT, env={"HOME": str(tmp_path)})
    assert all(word in done.stdout for word in ("slower", "unpaired", "~/fast", "2 samples"))
    page = (tmp_path / "run/report/index.html").read_text()
    assert "&lt;b&gt;slow" in page
    assert str(tmp_path) not in (tmp_path / "run/samples.jsonl").read_text()
    assert "exists already" in bytelab("import", "a.txt", "--out", "run", status=2).stderr


def test_comparisons_are_unpaired_and_use_every_run(tmp_path):
    text = hyperfine(a={"times": [1.0] * 6}, b={"times": [1.0] * 6 + [2.0] * 30})
    [comparison] = Summary(from_bytes(tmp_path, text.encode())).comparisons
    assert not comparison.paired
    assert paired_ratios(comparison.candidate, comparison.baseline) == []
    assert comparison.ratio.median == pytest.approx(0.5)


def test_failed_runs_are_kept_and_never_averaged_in(tmp_path):
    mixed = {"times": [2, 0.001, 0.001, 0.001, 2], "exit_codes": [0, 1, None, 1, 0]}
    text = hyperfine(broken={"times": [1], "exit_codes": [3]}, mixed=mixed, good={"times": [4]})
    summary = Summary(from_bytes(tmp_path, text.encode()))
    broken, mixed, good = summary.results
    assert (broken.time, broken.reasons) == (None, ["exited with status 3"])
    assert (mixed.status, mixed.time.median, mixed.time.n) == ("failed", 2e9, 2)
    assert [(c.candidate, c.baseline) for c in summary.comparisons] == [(good, mixed)]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("v1-two", [("sleep 0.1", 27), ("sleep 0.2", 13)]),
        ("v1-one-run", [("sleep 0.001", 1)]),
        ("v2-failure", [("false", 0)]),
        ("v2-scan-one-run", [("sleep 0.001", 1), ("sleep 0.002", 1)]),
    ],
)
def test_real_exports_keep_their_commands_and_runs(samples, tmp_path, name, cells):
    summary = Summary(imported(tmp_path, samples / f"hyperfine/bencher-{name}.json"))
    assert [(result.name, len(result.ok)) for result in summary.results] == cells


def test_two_results_with_one_command_stay_apart(samples, tmp_path):
    summary = Summary(imported(tmp_path, samples / "hyperfine/bencher-v1-same-name.json"))
    assert [result.name for result in summary.results] == ["sleep", "sleep (2)"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", [SCRIPT, FOLDED, hyperfine(é={"times": [0.5]})])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, text, encoding):
    run = from_bytes(tmp_path, f"{text}\n\n\n".replace("\n", "\r\n").encode(encoding))
    if text[0] == "{":
        assert [(sample.cell, sample.ns) for sample in run.samples] == [("é", 500_000_000)]
    else:
        [profile] = Profiles(run).all
        assert profile.stacks.folded() == ["é;main 7", "é;main;leaf 5"]


def test_events_are_never_mixed(tmp_path):
    run = from_bytes(tmp_path, SCRIPT.replace("7 cycles", "7 page-faults").encode())
    assert {p.event: p.stacks.total for p in Profiles(run).all} == {"cycles": 5, "page-faults": 7}


def test_perf_data_is_read_through_perf(tmp_path):
    if not (access := probe_perf()).recording:
        pytest.skip(access.reason)
    data, busy = tmp_path / "recorded", "i=0; while [ $i -lt 30000 ]; do i=$((i+1)); done"
    record = [access.perf, "record", "-gBN", "--no-bpf-event", "-o", data, "sh", "-c", busy]
    subprocess.run(record, check=True, capture_output=True)
    [profile] = Profiles(imported(tmp_path, data)).all
    assert profile.samples > 10
    assert profile.stacks.share_under("sh") > 0.5
    with pytest.raises(InputError, match="perf cannot read it"):
        from_bytes(Path(tmp_path, "run"), data.read_bytes()[:50])
    with pytest.raises(InputError, match="needs perf"):
        import_files([data], tmp_path / "other", {}, str(tmp_path), str)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\n", "it is empty"),
        (b"command,mean\nsleep,0.1\n", "not hyperfine's JSON"),
        (bytes(range(256)), "not hyperfine's JSON"),
        (gzip.compress(b"a;b 1", mtime=0), "compressed"),
        (b'{"results": [{"command": "a", "times": [0.1', "not whole JSON"),
        (b'{"benchmarks": []}', "'results' is missing"),
        (b'{"results": []}', "0 commands"),
        (b'{"schema_version": 3, "results": []}', "newer"),
        (b'{"results": [{"command": "a", "times": [NaN]}]}', "not a time"),
        (b'{"a":' * 100_000, "not laid out"),
        (b"a;b 1\na;c 1,5\n", "line 2"),
        (b"a;b 1 2\na;c 3 4\n", "two weights"),
        (b"a;b 0\n", "no stack has a weight"),
        (b"a 1\n" + b"a;" * 700_000 + b" 1\n", "limit of 1 MiB"),
        (b"a 1 1.0: 1 cycles:\n" + b"\t1 f (/a)\n" * 10_001, "deeper than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_and_leaves_nothing_behind(tmp_path, data, message):
    with pytest.raises(InputError, match=f"input: .*{message}"):
        from_bytes(tmp_path, data)
    assert [path.name for path in tmp_path.iterdir()] == ["input"]


leaves = st.none() | st.booleans() | st.floats() | st.integers() | st.just("second")
values = leaves | st.lists(leaves) | st.dictionaries(st.sampled_from(["value", "unit"]), leaves)
keys = st.sampled_from(["times", "exit_codes", "parameters", "measurements", "name"])


@given(st.dictionaries(keys, values))
def test_any_json_gives_possible_times_or_a_value_error(fields):
    with contextlib.suppress(ValueError):
        [result] = parse_hyperfine(hyperfine(a={"times": [1]} | fields))
        assert result.runs
        assert all(0 <= run.ns < 1 << 63 for run in result.runs)


@pytest.mark.parametrize(
    ("weights", "share"),
    [
        (["0.4"] * 4 + ["0.6"], 16 / 22),
        (["1.4", "1.4", "1.4", "1.4", "2"], 56 / 76),
        (["4e-12", ".000000000012", "6.0E-12"], 16 / 22),
        (["0.30000000000000004", "0.1"], 3 / 4),
    ],
)
def test_fractional_weights_keep_their_shares(tmp_path, weights, share):
    lines = [f"main;a {weight}" for weight in weights[:-1]] + [f"main;b {weights[-1]}"]
    [profile] = Profiles(from_bytes(tmp_path, "\n".join(lines).encode())).all
    for stacks in (profile.stacks, Stacks.from_folded(lines)):
        assert stacks.share_under("a") == pytest.approx(share)


@pytest.mark.parametrize("indent", ["", " ", "    ", "\xa0"])
@pytest.mark.parametrize("gap", ["\n\n", "\n"])
def test_perf_script_text_is_read_however_it_is_indented(tmp_path, indent, gap):
    text = SCRIPT.replace("\t", indent).replace("\n\n", gap)
    [profile] = Profiles(from_bytes(tmp_path, text.encode())).all
    assert profile.stacks.folded() == sorted(FOLDED.splitlines())
