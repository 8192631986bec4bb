"""The gate and bisect tell work from the luck of a layout, whatever builds the project."""

import json
import shutil
from itertools import count

import pytest

from bytelab.run.layout_sets import over_layouts
from bytelab_analysis.model import Sample
from lucky_project import LuckyProject
from scratch import git
from stated_project import builds

SLOW = pytest.mark.slow
_numbers = count()


@pytest.fixture
def gate(bytelab, tmp_path):
    def run(project, base, head, *more):
        out = tmp_path / f"gate-{next(_numbers)}"
        words = ["gate", base, head, *project.options, *more, "--out", out]
        done = bytelab(*words, cwd=project.folder, status=None)
        assert done.returncode in (0, 1), done.stdout + done.stderr
        [cell] = json.loads((out / "gate.json").read_text())["cells"]
        return done, cell, out

    return run


def lucky_and_unlucky(project, gate):
    """Returns the two commits, and the unlucky one's gate. The toolchain decides which it is."""
    commits = [project.commit(), project.commit(moved=True)]
    result = gate(project, *commits, "--rounds", 8)
    if result[1]["outcome"] == "faster":
        assert not (result[2] / "layouts").exists()  # a gate that passes relinks nothing
        commits.reverse()
        result = gate(project, *commits, "--rounds", 8)
    return commits, result


@pytest.mark.parametrize(
    "kind",
    [
        "cc",
        *(
            pytest.param(kind, marks=SLOW)
            for kind in ("stripped copy", "library", "once only", "cmake", "meson")
        ),
        *(pytest.param(kind, marks=SLOW) for kind in ("cargo", "cargo run")),
    ],
)
def test_code_that_only_moved_passes(kind, tmp_path, gate):
    if kind in ("cmake", "meson") and not shutil.which(kind):
        pytest.skip(f"{kind} is not installed")
    _, (done, cell, _) = lucky_and_unlucky(LuckyProject(tmp_path / "project", kind), gate)
    assert (done.returncode, cell["outcome"]) == (0, "layout"), done.stdout
    assert cell["ratio"]["median"] == pytest.approx(2 / 3)
    assert cell["over_layouts"]["median"] == pytest.approx(1, abs=0.001)
    assert ("rebuilding" in done.stderr) == (kind == "once only" or "ERROR" in done.stderr)


def test_make_relinks_and_compiles_nothing_again(tmp_path, gate, bytelab):
    project = LuckyProject(tmp_path / "project", "make")
    (lucky, unlucky), (done, cell, out) = lucky_and_unlucky(project, gate)
    assert cell["outcome"] == "layout"
    assert "hot" in cell["reason"]
    assert "once layout is averaged out" in done.stdout
    assert "0.667x" in bytelab("export", out, "--format", "summary").stdout
    gate(project, lucky, unlucky, "--rounds", 8)  # the cached trees are as they were
    assert builds().count("hot.c") == 2


def test_real_work_fails_beside_bad_luck(tmp_path, gate):
    project = LuckyProject(tmp_path / "project", "cc")
    done, cell, _ = gate(project, project.commit(), project.commit(work=1100))
    assert (done.returncode, cell["outcome"], cell["reason"]) == (1, "slower", "")
    assert cell["over_layouts"]["median"] == pytest.approx(1 / 1.1, abs=0.001)


def test_the_failure_stands_where_nothing_can_be_relinked(tmp_path, gate):
    _, (done, cell, _) = lucky_and_unlucky(LuckyProject(tmp_path / "project", "out of reach"), gate)
    assert (done.returncode, cell["outcome"], cell["over_layouts"]) == (1, "slower", None)
    assert "layout was not ruled out: the lab could not relink program" in cell["reason"]


@SLOW
@pytest.mark.skipif(not shutil.which("go"), reason="Go is not installed")
@pytest.mark.parametrize("kind", ["go", "go run"])
def test_go_is_linked_in_other_orders(kind, tmp_path, gate, go_cache):
    project = LuckyProject(tmp_path / "project", kind)
    done, cell, out = gate(project, project.commit(), project.commit(work=3000), "--rounds", 8)
    assert (done.returncode, cell["outcome"], cell["reason"]) == (1, "slower", "")
    lines = (out / "layouts/samples.jsonl").read_text().splitlines()
    assert len({s["facts"]["at"] for s in map(json.loads, lines) if s["target"] == "base"}) > 1


@pytest.fixture
def go_cache(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("GOCACHE", str(tmp_path_factory.getbasetemp() / "go-build"))


@SLOW
def test_bisect_blames_the_work_and_not_the_move(tmp_path, bytelab, gate):
    project = LuckyProject(tmp_path / "project", "cc")
    (lucky, _), _ = lucky_and_unlucky(project, gate)
    base_moved = "skip 33" in git(project.folder, "show", f"{lucky}:early.c")
    good = project.commit(base_moved)
    mover = project.commit(not base_moved)
    project.commit(not base_moved)
    culprit = project.commit(not base_moved, work=1100)
    bad = project.commit(not base_moved, work=1100)

    def bisect(*ends):
        words = ["bisect", *ends, *project.options, "--no-profile", "--json"]
        return json.loads(bytelab(*words, cwd=project.folder).stdout)

    found = bisect(good, bad)
    assert (found["outcome"], found["culprit"]) == ("found", culprit)
    assert found["ratio"]["median"] == pytest.approx(1 / 1.1, abs=0.001)
    found = bisect(good, mover)
    assert (found["outcome"], found["culprit"]) == ("layout", None)


def test_a_sample_is_the_geometric_mean_of_its_set():
    def run_in(layout):
        ns = [100, 400][layout]
        yield [Sample("a", "e", "c", 0, "ok", ns=ns, cost_ns=5, metrics={"user_ns": ns * 2})]
        yield [Sample("b", "e", "c", 0, "failed" if layout else "ok", ns=ns, reason="x" * layout)]

    [mean], [failure] = over_layouts(range(2), run_in)
    assert (mean.ns, mean.cost_ns, mean.metrics) == (200, 10, {"user_ns": pytest.approx(400)})
    assert (failure.status, failure.reason) == ("failed", "x")
