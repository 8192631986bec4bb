"""Every command that reads a run takes NAME.tar.xz, and none believes a damaged one."""

import contextlib
import lzma
import re
import shlex
import shutil
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bytelab.bundles import layout
from bytelab.bundles.reading import open_run
from bytelab_analysis.errors import InputError
from bytelab_analysis.rundir import load_run
from folders import FROZEN
from scratch import AWKWARD, commit_all, git, run

NAME = AWKWARD
ARCHIVE = f"{NAME}.tar.xz"
RUN = FROZEN / "run-1"


def files_of(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def pack(folder, *words):
    run("tar", "-caf", ARCHIVE, *words, cwd=folder)
    return folder / ARCHIVE


def refusal(path):
    with pytest.raises(InputError) as refused, open_run(path):
        pass
    assert str(refused.value).startswith(str(path))
    return str(refused.value)


@pytest.fixture
def original(tmp_path):
    return shutil.copytree(RUN, tmp_path / NAME)


@pytest.fixture
def archive(original, tmp_path):
    pack(tmp_path, NAME)
    shutil.rmtree(original)
    return tmp_path / ARCHIVE


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    shutil.copytree(RUN, folder / NAME)
    return pack(folder, NAME).read_bytes()


@pytest.mark.parametrize(
    "words", [[NAME], [f"./{NAME}/"], ["--format=posix", NAME], ["--blocking-factor=1", NAME]]
)
def test_it_opens_under_the_runs_name_however_it_was_packed_or_renamed(original, tmp_path, words):
    with open_run(pack(tmp_path, *words).rename(tmp_path / "download")) as opened:
        assert (opened.name, files_of(opened.path)) == (NAME, files_of(original))
    assert not opened.path.exists()


def test_every_command_that_reads_a_run_takes_it(archive, bytelab, tmp_path):
    exports = [bytelab("export", path, "--format", "csv").stdout for path in (RUN, archive)]
    assert exports[0].replace(RUN.name, NAME) == exports[1]
    assert f"A: {archive}\n" in bytelab("compare", archive, RUN).stdout
    bytelab("report", archive, RUN, "--out", "report")
    page = (tmp_path / "report/index.html").read_text()
    assert (NAME in page, ".tar" in page) == (True, False)
    assert "1 run" in bytelab("history", archive).stdout
    assert "36 trials" in bytelab("replay", archive, "--dry-run").stdout
    assert f"Bundle: {NAME}.tar.gz" in bytelab("bundle", archive).stdout
    with open_run(tmp_path / f"{NAME}.tar.gz") as bundled:
        assert bundled.samples == load_run(RUN).samples


def test_its_bundle_takes_the_sources_from_the_clone_that_holds_it(original, bytelab, tmp_path):
    clone = tmp_path / "clone"
    (clone / "runner/bytelab").mkdir(parents=True)
    (clone / "runner/bytelab/driver.py").touch()
    (clone / "flake.lock").write_text("another pin")
    head = git(commit_all(clone), "rev-parse", "HEAD")
    lock = run("sha256sum", clone / "flake.lock").stdout.split()[0]
    manifest = load_run(original).manifest
    text = (original / "manifest.json").read_text().replace(manifest["source"]["revision"], head)
    (original / "manifest.json").write_text(text.replace(manifest["source"]["lock_sha256"], lock))
    bytelab("bundle", pack(tmp_path, NAME).rename(clone / ARCHIVE), "--out", "b.tgz")
    sent = run("tar", "-xzOf", tmp_path / "b.tgz", f"{layout.TOP}/{layout.LOCK}")
    assert sent.stdout == "another pin"


def test_resume_says_how_to_unpack_it_and_report_asks_for_a_folder(archive, bytelab, tmp_path):
    said = " ".join(bytelab("resume", ARCHIVE, status=2).stderr.split())
    command, folder = re.search(r"`(.*)`, and name the folder (.*)", said).groups()
    run(*shlex.split(command), cwd=tmp_path)
    assert not load_run(tmp_path / shlex.split(folder)[0]).partial
    assert "--out" in bytelab("report", archive, status=2).stderr


def test_load_run_says_what_to_do_with_it_and_with_its_folder(archive):
    with pytest.raises(InputError, match="unpack it first"):
        load_run(archive)
    with pytest.raises(InputError, match=f"such as .*{ARCHIVE}"):
        load_run(archive.parent)


def test_a_bundle_that_is_named_like_a_compressed_run_is_still_a_bundle(tmp_path):
    with open_run(shutil.copy(FROZEN / "bundle-1.tar.gz", tmp_path / ARCHIVE)) as opened:
        assert opened.samples == load_run(RUN).samples


WRONGLY_PACKED = {
    "two folders": ([NAME, "outer"], "outside a run's folder"),
    "the run's files alone": (["-C", NAME, "manifest.json", "plan.json"], "outside a run's folder"),
    "from inside": (["-C", NAME, "."], "outside a run's folder"),
    "from further up": (["outer/inner"], "no 'outer/manifest.json'"),
    "one file": (["-C", NAME, "manifest.json"], "is not a compressed run"),
    "nothing": (["--files-from", "/dev/null"], "is not a compressed run"),
}


@pytest.mark.parametrize("case", WRONGLY_PACKED)
def test_a_wrong_archive_is_refused_with_the_command_for_a_right_one(original, tmp_path, case):
    shutil.copytree(original, tmp_path / "outer/inner")
    words, message = WRONGLY_PACKED[case]
    said = refusal(pack(tmp_path, *words))
    assert message in said
    assert "tar -caf NAME.tar.xz NAME" in said


def test_a_link_is_refused(original, tmp_path):
    (original / "notes").symlink_to("plan.json")
    assert "not a plain file" in refusal(pack(tmp_path, NAME))


@pytest.mark.parametrize("name", ["..", "/absolute", f"{NAME}/../.."])
def test_a_name_that_leads_out_is_refused(original, tmp_path, name):
    with tarfile.open(tmp_path / ARCHIVE, "w:xz") as tar:
        tar.addfile(tarfile.TarInfo(f"{name}/manifest.json"))
    assert "unsafe name" in refusal(tmp_path / ARCHIVE)


def test_the_limits_of_a_bundle_hold_and_a_repeated_folder_counts(original, tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "MAX_FILES", 50)
    assert "limit of 50 files" in refusal(pack(tmp_path, "--no-recursion", *[NAME] * 51))
    monkeypatch.setattr(layout, "MAX_BYTES", 1024)
    assert "limit of 1 KiB" in refusal(pack(tmp_path, NAME))


def test_a_damaged_file_in_it_is_named_by_the_archive(original, tmp_path):
    (original / "plan.json").write_text("{")
    assert f"{ARCHIVE}/plan.json: damaged" in refusal(pack(tmp_path, NAME))


def before_last_member(xz, tmp_path):
    (tmp_path / "whole").write_bytes(xz)
    with tarfile.open(tmp_path / "whole") as tar:
        return lzma.decompress(xz)[: tar.getmembers()[-1].offset]


DAMAGE = {
    "empty": lambda xz, _: b"",
    "text": lambda xz, _: b"version https://git-lfs.example/spec/v1\n",
    "no tar": lambda xz, _: lzma.compress(b"text\n" * 1000),
    "half": lambda xz, _: xz[: len(xz) // 2],
    "last byte lost": lambda xz, _: xz[:-1],
    "tar cut between files": lambda xz, folder: lzma.compress(before_last_member(xz, folder)),
    "two joined": lambda xz, _: xz * 2,
}


@pytest.mark.parametrize("case", DAMAGE)
def test_a_damaged_archive_is_refused(sound, tmp_path, case):
    (tmp_path / ARCHIVE).write_bytes(DAMAGE[case](sound, tmp_path))
    assert "cut short or damaged" in refusal(tmp_path / ARCHIVE)


@given(data=st.data())
def test_any_damage_gives_a_refusal_or_the_true_content(data, sound, tmp_path_factory):
    path = tmp_path_factory.mktemp("damaged") / ARCHIVE
    at = data.draw(st.integers(0, len(sound)))
    path.write_bytes(sound[:at] + data.draw(st.binary(min_size=4, max_size=4)) + sound[at + 4 :])
    with contextlib.suppress(InputError), open_run(path) as opened:
        assert files_of(opened.path) == files_of(RUN)
