"""The scripts that the workflows and the report goals call, and the workflows' triggers."""

import json
import re
import shutil
import sys

import pytest

from folders import FROZEN
from scratch import AWKWARD, ROOT, programs, run

TINY = ["--quick", "--only", "pipe-ladder", "--rounds", "1", "--no-profile"]


@pytest.fixture
def script(tmp_path, monkeypatch):
    def call(name, *words, lab=f'exec "{sys.executable}" -m bytelab "$@"', check=True):
        monkeypatch.setenv("PATH", str(programs(tmp_path / "bin", fake={"bytelab": lab})), ":")
        return run("bash", ROOT / "ci" / name, *words, cwd=tmp_path, check=check)

    return call


def test_self_hosted_workflows_are_opt_in_and_deaf_to_pull_requests():
    texts = [path.read_text() for path in ROOT.glob(".github/workflows/*.yml")]
    self_hosted = [re.sub(r"#.*", "", text) for text in texts if "[self-hosted" in text]
    assert len(self_hosted) == 2
    for text in self_hosted:
        triggers = re.findall(r"^  (\w+):", text.split("\non:")[1].split("\npermissions")[0], re.M)
        assert triggers
        assert set(triggers) <= {"push", "schedule", "workflow_dispatch"}
        assert text.count("if: vars.BYTELAB_RUNNERS != ''") == text.count("[self-hosted")


def test_kernels_are_measured_even_after_the_host_run_fails_and_the_job_fails(script):
    lab = 'echo "$*"; [[ $* == *--kernel=* ]]'
    done = script("measure.sh", "amd", "stock quiet", lab=lab, check=False)
    assert done.stdout.splitlines()[1:] == [
        "bench-all --out amd-host",
        "bench-all --out amd-kernels --kernel=stock --kernel=quiet",
    ]
    assert done.returncode == 1


def test_merging_no_runs_fails(script, tmp_path):
    done = script("merge.sh", tmp_path, "report", check=False)
    assert (done.returncode, "no machine left a run" in done.stderr) == (1, True)


@pytest.mark.slow
def test_two_machines_runs_become_one_report_and_a_summary(script, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary"))
    for label in ("amd", "intel"):
        script("measure.sh", f"{AWKWARD}/{label}", "none", *TINY)
    script("merge.sh", AWKWARD, "report")
    for page in ("summary", "report/index.html"):
        text = (tmp_path / page).read_text().replace("\\", "")
        assert all(name in text for name in ("amd-host", "intel-host"))
    assert "![" not in (tmp_path / "summary").read_text()

    (tmp_path / "kept").mkdir()
    (tmp_path / "kept/2001-01-01-000000-amd-host.tar.gz").touch()
    script("history.sh", AWKWARD, "kept", "history")
    assert sorted(path.name[18:] for path in (tmp_path / "kept").iterdir()) == [
        "amd-host.tar.gz",
        "intel-host.tar.gz",
    ]
    assert "2 runs of" in (tmp_path / "summary").read_text()
    assert "<polyline" in (tmp_path / "history/index.html").read_text()


@pytest.mark.slow
def test_the_report_leaves_out_only_superseded_runs(bytelab, tmp_path):
    bytelab("bench-all", *TINY, "--out", "original")
    for year, name in enumerate(["other-cpu", "superseded", "newest-whole", "interrupted"], 2020):
        path = shutil.copytree(tmp_path / "original", tmp_path / "results" / name) / "manifest.json"
        manifest = json.loads(path.read_text()) | {"started": f"{year}-01-01T00:00:00Z"}
        if name == "other-cpu":
            manifest["machine"]["cpu"]["model"] = "Another CPU"
        if name == "interrupted":
            del manifest["finished"]
        path.write_text(json.dumps(manifest))

    done = run(sys.executable, ROOT / "ci/report.py", "results", "--out", "report", cwd=tmp_path)

    page = (tmp_path / "report/index.html").read_text()
    assert all(name in page for name in ("other-cpu", "newest-whole", "interrupted"))
    assert "superseded" not in page
    assert "leaving out superseded" in done.stderr


@pytest.fixture
def mixed_runs(tmp_path):
    """The folder has a compressed run, and another both compressed and unpacked."""
    folder = tmp_path / AWKWARD
    for name in ("packed", "both"):
        manifest = shutil.copytree(FROZEN / "run-1", folder / name) / "manifest.json"
        manifest.write_text(manifest.read_text().replace("AMD EPYC", f"CPU of {name}"))
        run("tar", "-caf", f"{name}.tar.xz", name, cwd=folder)
    shutil.rmtree(folder / "packed")
    return folder


def test_the_report_of_results_shows_a_compressed_run_once_and_by_its_name(mixed_runs, tmp_path):
    done = run(sys.executable, ROOT / "ci/report.py", mixed_runs, "--out", tmp_path / "report")
    assert "From results/: packed, both." in (tmp_path / "report/index.html").read_text()
    assert "leaving out" not in done.stderr


def test_the_report_of_results_refuses_a_damaged_archive(mixed_runs, tmp_path):
    (mixed_runs / "packed.tar.xz").write_text("damaged")
    done = run(sys.executable, ROOT / "ci/report.py", mixed_runs, "--out", tmp_path, check=False)
    assert (done.returncode, "packed.tar.xz is not a compressed run" in done.stderr) == (2, True)


def test_the_workflows_scripts_take_a_compressed_run_once(
    script, mixed_runs, tmp_path, monkeypatch
):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary"))
    script("history.sh", mixed_runs, "kept", "history")
    kept = sorted(path.name[18:] for path in (tmp_path / "kept").iterdir())
    assert kept == ["both.tar.gz", "packed.tar.gz"]
    script("merge.sh", mixed_runs, "report")
    assert "CPU of packed" in (tmp_path / "report/index.html").read_text()


def test_a_report_of_no_runs_says_how_to_make_one(tmp_path):
    done = run(sys.executable, ROOT / "ci/report.py", tmp_path, "--out", tmp_path, check=False)
    assert (done.returncode, "bench-all makes one" in done.stderr) == (2, True)
