"""`bytelab cliffs`, against a probe that acts out a CPU and against the real one."""

import json
import re
import subprocess

import pytest

from bytelab.cliffs.finder import find_cliffs
from bytelab.cliffs.stage import add_cliffs
from bytelab.execute.executor import Executor
from bytelab.install.lab import search_path, tool_path
from bytelab_analysis.cliffs.model import OPERATIONS, Band, Cliff, load_cliffs
from bytelab_analysis.cliffs.sufferers import who_suffers
from bytelab_analysis.errors import InputError

# The published Zen 3: string copies are 27x slower at distances 1 to 31, and glibc makes one above
# 2,112 bytes. awk, because the finder starts its probe about a hundred times.
ZEN_3 = """
    string = $1 != "hybrid" && ($1 != "memcpy" || ($4 ? $4 : $2) > 2112)
    ns = ($1 ~ /read|write/ ? 300 : 3) + $2 / 75 * (string && $3 >= 1 && $3 <= 31 ? 27 : 1)
"""
FLAT = "ns = 3 + $2 / 75"


@pytest.fixture
def probe(tmp_path):
    """Installs a cliff-probe whose times follow a formula; returns the environment for it."""

    def install(formula, before=""):
        program = tmp_path / "bin/cliff-probe"
        program.parent.mkdir()
        (tmp_path / "cpu.awk").write_text(
            'BEGIN { print "{\\"facts\\":{\\"malloc_offset\\":16}}" }\n'
            f'{{ {formula}\n printf "{{\\"ns\\":%d,\\"ops\\":100}}\\n", ns * (95 + 10 * rand()) }}'
        )
        program.write_text(
            f"#!/usr/bin/env bash\n{before}\n"
            f'awk -f "{tmp_path}/cpu.awk" "$4" >&$BYTELAB_REPORT_FD\n'
        )
        program.chmod(0o755)
        return {"BYTELAB_BIN": str(program.parent)}

    return install


def test_on_a_zen_3_it_reports_distances_1_to_31_and_glibcs_threshold(bytelab, probe):
    cliffs = json.loads(bytelab("cliffs", "--json", "--seed", 1, env=probe(ZEN_3)).stdout)["cliffs"]
    found = {(c["operation"], c["axis"]): c for c in cliffs}
    assert len(cliffs) == len(found) == len(OPERATIONS) + 1
    for operation in OPERATIONS:
        cliff = found[operation, "distance"]
        assert (cliff["first"], cliff["last"], cliff["workaround"]["distance"]) == (1, 31, 0)
        assert cliff["low"] <= cliff["slowdown"] <= cliff["high"]
    assert found["rep-movsb", "distance"]["slowdown"] == pytest.approx(25.6, rel=0.05)
    assert "a large malloc on glibc, at offset 16" in found["read", "distance"]["sufferers"]
    threshold = found["memcpy", "size"]
    assert threshold["first"] == 2113
    assert threshold["workaround"]["action"] == "copy in pieces of at most 2,112 B"
    assert threshold["workaround"]["low"] > 10


def test_it_prints_a_pattern_as_one_finding_and_names_what_is_clear_or_skipped(bytelab, probe):
    formula = FLAT + '; if ($1 == "read" && $3 % 32) ns *= 2'
    absent = """grep -qE '^(rep|pipe|write)' "$4" && { echo 'not on this CPU' >&2; exit 77; }"""
    text = bytelab("cliffs", env=probe(formula, absent)).stdout
    assert text.count("slower") == 1
    assert "read: every distance that is not a multiple of 32\n  slowdown  " in text
    assert re.search(r"what helps +page-align the buffer, measured ", text)
    assert "No cliff was confirmed in memcpy." in text
    assert "skipped: rep-movsb: not on this CPU" in text


def test_an_untouched_page_after_the_source_is_a_cliff_of_its_own(bytelab, probe):
    formula = FLAT + '; if ($5 == "untouched" && ($1 == "write" || $3 % 64)) ns *= 3'
    absent = """grep -qE '^(rep|write)' "$4" || exit 77"""
    text = bytelab("cliffs", env=probe(formula, absent)).stdout
    untouched = ", if the page after the source is untouched\n"
    assert text.count("slower") == 2
    assert f"rep-movsb: every distance that is not a multiple of 64{untouched}" in text
    assert f"write: every distance{untouched}" in text
    assert re.search(r"what helps +touch the page after the source once, measured ", text)


def test_a_slope_is_printed_once_with_the_uncertainty_of_its_edge(bytelab, probe):
    formula = FLAT + "; if ($3 % 64 && $3 < 1000) ns *= 2.5 - 1.5 * $3 / 1000"
    text = bytelab("cliffs", env=probe(formula, """grep -q '^read' "$4" || exit 77""")).stdout
    assert text.count("slower") == 1
    assert re.search(r"read: distances about 1 to 4\d\d, except multiples of 64 \(", text)
    assert re.search(r"it begins at 1, and ends between \d{3} and \d{3}", text)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("kill -SEGV $$", "killed by SIGSEGV"),
        ("echo nonsense >&$BYTELAB_REPORT_FD", "reported nonsense"),
        ('sed -i 1d "$4"', "did not time all"),
    ],
)
def test_a_broken_probe_is_a_failure_and_never_a_clean_bill(bytelab, probe, fault, reason):
    text = bytelab("cliffs", status=1, env=probe(FLAT, fault)).stdout
    assert reason in text
    assert "No cliff" not in text


def test_a_run_keeps_its_map_and_does_not_search_twice(probe, tmp_path):
    only_reads = """grep -q '^read' "$4" || exit 77"""
    folder = probe(ZEN_3, only_reads)["BYTELAB_BIN"]
    executor = Executor(f"{folder}:{tool_path()}", tmp_path)
    assert load_cliffs(tmp_path) is None
    add_cliffs(executor, tmp_path, seed=1)
    found, busy_ns = load_cliffs(tmp_path), executor.busy_ns
    assert [cliff.where for cliff in found.cliffs] == ["distances 1 to 31"]
    assert [len(curve.ns) for curve in found.curves] == [4096]
    add_cliffs(executor, tmp_path, seed=2)
    assert executor.busy_ns == busy_ns > 0

    (tmp_path / "cliffs.json").write_text('{"cliffs": [{}]}')
    with pytest.raises(InputError, match=r"cliffs\.json: damaged"):
        load_cliffs(tmp_path)


def test_the_real_probe_times_and_verifies_every_operation(bin_dir, tmp_path):
    names = [name for name in OPERATIONS if name != "rep-movsb"]
    lines = [f"{name} 8192 {d}" for name in names for d in (0, 1, 4095)] + ["hybrid 5000 1 2112"]
    lines += ["memcpy 4096 16 0 untouched", "write 8191 4095 0 untouched"]
    command = [bin_dir / "cliff-probe", "--dir", tmp_path]
    done = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    facts, *timed = map(json.loads, done.stderr.splitlines())
    assert 0 <= facts["facts"]["malloc_offset"] < 4096
    assert [r["bytes"] // r["ops"] for r in timed] == [int(line.split()[1]) for line in lines]
    assert not list(tmp_path.iterdir())
    for bad in (
        "read",
        "read 1M 0",
        "read 16384 0",
        "memcpy 8 4096",
        "nothing 8 0",
        "read 8 0 0 x",
    ):
        assert subprocess.run(command, input=bad, capture_output=True, text=True).returncode == 2


@pytest.mark.slow
def test_this_machine_is_mapped_whatever_its_cliffs(tmp_path):
    found = find_cliffs(Executor(search_path(), tmp_path), seed=1)
    assert not found.failed
    assert {"memcpy", "read", "pipe-read"} <= set(found.screened)
    assert all(cliff.low > 1 and cliff.sufferers for cliff in found.cliffs)


def test_a_cliff_contains_distances_through_zero_and_in_every_period():
    def cliff(*span, **more):
        return Cliff("read", "distance", *span, 2, 2, 2, **more)

    assert [d for d in range(-8, 8) if cliff(4094, 1).contains(d)] == [-2, -1, 0, 1]
    assert [d for d in range(70) if not cliff(1, 31, period=32).contains(d)] == [0, 32, 64]


def test_a_write_suffers_at_the_opposite_page_offsets():
    assert "large malloc" not in who_suffers("write", Band(1, 31), 16, "glibc")
    assert "large malloc" in who_suffers("write", Band(4065, 4095), 16, "glibc")
