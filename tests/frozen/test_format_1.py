"""A run and a bundle of format 1 must stay readable. Never regenerate them.

They come from a real run on an overloaded machine, so their speeds mean nothing. To keep them
small, the kernel's config and command line were cut short, and all but one curve and the
flamegraphs were left out.
"""

import json
from pathlib import Path

import pytest

from bytelab.bundles.archive import unpack
from bytelab_analysis.claims.judge import judge_claims
from bytelab_analysis.cliffs.model import load_cliffs
from bytelab_analysis.profiles.load import Profiles
from bytelab_analysis.rundir import load_run
from bytelab_analysis.summary import Summary

RUN = Path(__file__).parent / "run-1"
BUNDLE = Path(__file__).parent / "bundle-1.tar.gz"
REVISION = "5a530cf8f4ca0a653eeb0ddf91a632c14db77cf2"


@pytest.fixture(scope="module")
def run():
    return load_run(RUN)


def test_its_samples_give_the_same_results(run):
    summary = Summary(run)
    assert (len(run.samples), run.partial, run.failed) == (36, False, False)
    assert run.manifest["machine"]["cpu"]["model"] == "AMD EPYC"
    assert [(r.experiment, r.name, round(r.throughput.median)) for r in summary.results] == [
        ("pipe-ladder", "write-read", 4655302),
        ("pipe-ladder", "vmsplice-splice", 10320116),
        ("pipe-reuse", "direct,via=vmsplice", 7429997),
        ("pipe-reuse", "spliced,via=vmsplice", 2971634),
    ]
    assert all(result.planned for result in summary.results)
    first = summary.comparisons[0]
    assert (first.kind, first.verdict) == ("baseline", "inconclusive")
    ratio = first.ratio.low, first.ratio.median, first.ratio.high
    assert ratio == pytest.approx((0.7062535, 2.088676, 31.12908))


def test_its_claims_get_the_same_verdicts(run):
    assert {claim.id: claim.verdict for claim in judge_claims(Summary(run))} == {
        "pipe-huge": "not-measured",
        "pipe-reuse": "reproduced",
        "pipe-write-profile": "inconclusive",
    }


def test_its_stacks_and_counters_are_read(run):
    profiles = Profiles(run)
    assert [(p.cell, p.role, p.samples, sum(p.stacks.weights.values())) for p in profiles.all] == [
        ("write-read", "writer", 22, 4400880),
        ("write-read", "reader", 25, 5001000),
        ("vmsplice-splice", "writer", 28, 5601120),
        ("vmsplice-splice", "reader", 24, 4800960),
    ]
    assert profiles.counters("pipe-ladder", "write-read").calls == 22


def test_its_cliffs_are_read():
    found = load_cliffs(RUN)
    cliffs = [(c.operation, c.axis, c.first, c.last, c.slowdown) for c in found.cliffs]
    assert len(cliffs) == 9
    assert cliffs[0] == ("rep-movsb", "distance", 1, 15, 26.484)
    assert cliffs[4] == ("memcpy", "size", 2113, 1048575, 28.935)
    assert [len(curve.ns) for curve in found.curves] == [4096]


def test_the_bundle_holds_that_run_and_its_sources(tmp_path):
    unpack(BUNDLE, tmp_path)
    for file in filter(Path.is_file, RUN.rglob("*")):
        assert (tmp_path / "run" / file.relative_to(RUN)).read_bytes() == file.read_bytes()
    index = json.loads((tmp_path / "bundle.json").read_text())
    assert (index["format"], index["revision"], index["dirty"]) == (1, REVISION, True)
    assert "+/* An uncommitted change. */" in (tmp_path / "source/uncommitted.patch").read_text()
    assert "nixos-26.05" in (tmp_path / "source/flake.lock").read_text()


def test_the_bundle_is_accepted_for_replay(bytelab):
    done = bytelab("replay", BUNDLE, "--dry-run")
    assert done.stdout == "36 trials on native, seed 1.\n"
    assert f"git switch --detach {REVISION}" in done.stderr


def test_its_cells_that_the_lab_no_longer_has_need_consent(bytelab):
    said = bytelab("replay", BUNDLE, "--out", "again", status=2).stderr
    assert "not among this bytelab's own workloads" in said
    assert "--allow-commands" in said


@pytest.mark.slow
def test_the_bundle_replays_with_its_claims(bytelab, tmp_path):
    output = bytelab("replay", BUNDLE, "--allow-commands", "--out", "again").stdout
    assert ["pipe-reuse", "reproduced"] in [line.split()[:2] for line in output.splitlines()]
    assert "vmsplice-splice" in output
    assert not load_run(tmp_path / "again").partial
    assert load_cliffs(tmp_path / "again") is not None
    assert "write-read" in (tmp_path / "again/report/report.md").read_text()
