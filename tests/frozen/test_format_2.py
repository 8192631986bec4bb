"""A bundle that release 0.2.0 wrote must still open and replay. Never regenerate it.

It has bundle format 1 and run format 2. Its run is of `stated_speed`, in ~/project. To keep it
small, the kernel's config and command line and the workloads' flags were left out.
"""

from pathlib import Path

from bytelab.bundles.reading import open_run
from bytelab_analysis.summary import Summary
from stated_speed import row, write_project

BUNDLE = Path(__file__).parent / "bundle-1-run-2.tar.gz"


def test_the_bundle_opens_with_its_figures():
    with open_run(BUNDLE) as run:
        assert run.manifest["format"] == 2
        assert {result.time.median for result in Summary(run).results} == {1000}


def test_it_replays_on_the_script_that_it_recorded_and_on_no_other(bytelab, tmp_path):
    script = write_project(tmp_path / "mine").with_name("report.sh")
    words = ["replay", BUNDLE, "--cwd", "mine", "--allow-commands"]
    done = bytelab(*words, "--out", "again")
    assert row(done.stdout, "steady").endswith("same")
    assert "no input or library" in done.stderr

    script.write_text(script.read_text() + "\n")
    assert "~/project/report.sh" in bytelab(*words, status=2).stderr.partition("nothing was run")[2]
