"""Every command that reads a run takes a bundle, and none believes a damaged one."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from bytelab.bundles.pack import write_bundle
from bytelab.bundles.reading import open_run
from bytelab.driver import start_run
from bytelab.experiments import catalogue
from bytelab.plan import build_plan
from bytelab_analysis.errors import InputError
from bytelab_analysis.rundir import load_run
from stated_speed import row, write_project


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sender")
    definitions = catalogue.resolve([str(write_project(folder / "project"))])
    return start_run(build_plan(definitions, rounds=6), folder / "run")


@pytest.fixture(scope="module")
def bundle(original):
    write_bundle(original, out := original.path.with_name("monday.tar.gz"), closure=False)
    return out


@pytest.fixture
def unpacked(bundle, tmp_path):
    subprocess.run(["tar", "-xzf", bundle, "-C", tmp_path], check=True)
    return tmp_path / "bytelab-bundle"


def test_report_export_and_compare_take_a_bundle(original, bundle, bytelab, tmp_path):
    exports = [bytelab("export", run, "--format", "csv").stdout for run in (original.path, bundle)]
    assert exports[0] == exports[1]
    compared = bytelab("compare", bundle, original.path, "--margin", "0.5").stdout
    assert f"A: {bundle}\n" in compared
    assert row(compared, "steady").endswith("same")
    bytelab("report", bundle, original.path, "--out", "report")
    assert "monday" in (tmp_path / "report/report.md").read_text()


def test_resume_refuses_a_bundle_and_names_replay(bundle, bytelab):
    assert "bytelab replay" in bytelab("resume", bundle, status=2).stderr


@pytest.mark.parametrize("place", [".", "run", ".."])
def test_an_unpacked_bundle_opens_beside_the_readers_own_files(original, unpacked, place):
    for name in ("notes.txt", "run/.DS_Store"):
        (unpacked / name).write_text("mine")
    with open_run(unpacked / place) as run:
        assert run.samples == original.samples


def test_a_run_beside_another_tools_bundle_json_is_a_plain_run(original, tmp_path):
    (tmp_path / "bundle.json").write_text("{}")
    with open_run(shutil.copytree(original.path, tmp_path / "run")) as run:
        assert run.samples == original.samples


def speed_up(folder: Path):
    samples = folder / "run/samples.jsonl"
    samples.write_text(samples.read_text().replace('"ns":1000', '"ns":100'))


DAMAGE = {
    "'run/samples.jsonl' is missing or does not match": speed_up,
    "'run/plan.json' is missing": lambda folder: (folder / "run/plan.json").unlink(),
    "'run/cliffs.json' has no checksum": lambda folder: (folder / "run/cliffs.json").touch(),
    "it has no SHA256SUMS": lambda folder: (folder / "SHA256SUMS").unlink(),
    "bundle.json has no format": lambda folder: (folder / "bundle.json").unlink(),
}


@pytest.mark.parametrize("place", [".", "run"])
@pytest.mark.parametrize("message", DAMAGE)
def test_an_unpacked_bundle_is_held_to_its_checksums(unpacked, place, message):
    DAMAGE[message](unpacked)
    with pytest.raises(InputError, match=message), open_run(unpacked / place):
        pass


def test_a_changed_bundle_is_not_replayed(unpacked, bytelab, tmp_path):
    speed_up(unpacked)
    done = bytelab("replay", unpacked, "--allow-commands", "--out", "again", status=2)
    assert "does not match its checksum" in done.stderr
    assert not (tmp_path / "again").exists()


@pytest.mark.parametrize("name", ["gate.json", "bisect.json"])
def test_a_bundle_carries_the_outcome_of_a_decision(original, tmp_path, monkeypatch, name):
    monkeypatch.setattr("bytelab.bundles.pack.render_report", lambda *_: None)
    copy = shutil.copytree(original.path, tmp_path / "run")
    (copy / name).write_text('{"margin": 0.05}')
    write_bundle(load_run(copy), tmp_path / "b.tgz", closure=False)
    with open_run(tmp_path / "b.tgz") as run:
        assert json.loads((run.path / name).read_text()) == {"margin": 0.05}


def test_a_killed_replay_is_resumed_to_its_comparison(bundle, bytelab, tmp_path):
    """The sender's script is replaced by one that kills the lab in its fifth trial."""
    project = write_project(tmp_path / "project", changing_ns=500).parent
    script = project / "report.sh"
    killer = "if [[ -e ran && $(wc -l <ran) == 4 ]]; then echo >>ran; kill -KILL $(<../pid); fi\n"
    script.write_text(killer + script.read_text())
    noting_pid = ["sh", "-c", 'echo $$ >pid; exec "$@"', "sh"]
    words = ["replay", bundle, "--cwd", project, "--allow-commands", "--out", "again"]
    bytelab(*words, "--allow-differences", prefix=noting_pid, status=-9)
    assert load_run(tmp_path / "again").partial

    resumed = bytelab("resume", "again").stdout
    assert f"A: {bundle}" in resumed
    assert "2.00x" in row(resumed, "changing")
