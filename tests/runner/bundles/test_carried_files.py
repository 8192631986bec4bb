"""A user's files: what a run records of them, what a bundle carries, and what a replay runs on."""

import hashlib
import json
import os
import random
import shutil
import subprocess
import tarfile
import venv
from dataclasses import replace
from pathlib import Path

import pytest

from bytelab.bundles import layout
from bytelab.bundles.files.departures import departures
from bytelab.bundles.files.moving import Mover
from bytelab.bundles.files.placing import Placement
from bytelab.bundles.files.supply import Supply
from bytelab.bundles.pack import write_bundle
from bytelab.bundles.reading import open_run_or_bundle
from bytelab.bundles.replay import open_original, read_note, show_replay
from bytelab.bundles.replaying import Replay, resume_replay
from bytelab.driver import start_run
from bytelab.environments import catalogue as environments
from bytelab.execute.footprints import inventory
from bytelab.experiments import catalogue
from bytelab.install import lab
from bytelab.plan import build_plan
from bytelab_analysis.errors import InputError
from bytelab_analysis.grouping import footprints
from bytelab_analysis.model import Inventory, Need
from bytelab_analysis.rundir import load_run

PROGRAM = """#include <stdio.h>
int wanted(void);
int main(int argc, char **argv) {
    FILE *input = fopen(argv[1], "r");
    return !(input && getc(input) == wanted());
}
"""
EXPERIMENTS = """
[environment.mine]
preload = "preload/libextra.so"

[[experiment]]
name = "binary"
command = "sh -c 'tool \\"$INPUT\\" >out/result && cat parts/* ~/note && ls tree | grep a'"
env.INPUT = "PROJECT/../data/input"
check = "./verify"

[[experiment]]
name = "script"
command = "./script.py"
stdin = "alias"
"""
SCRIPT = """#!/usr/bin/python3 -S
import sys, sibling
assert sys.stdin.read() == open("PROJECT/parts/1").read() == sibling.TEXT
"""


def write(folder, files):
    for name, text in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text.replace("PROJECT", str(folder)))
        path.chmod(0o755 if text.startswith("#!") else 0o644)


def measured(file, out, names=()):
    chosen = environments.resolve(names, [str(file)])
    plan = build_plan(catalogue.resolve([str(file)]), rounds=1, environments=chosen)
    return start_run(replace(plan, profile=False), out)


def findings(path, cwd=None):
    with open_original(path) as original:
        return Replay(original, path, cwd, []).findings


def replayed(path, out, cwd=None):
    with open_original(path) as original:
        replay = Replay(original, path, cwd, [])
        replay.refuse_differences()
        again = replay.start(out, allow_differences=False)
        return again, departures(original.run, again, read_note(out).rewritten)


@pytest.fixture(scope="module")
def sent(tmp_path_factory):
    """Holds a run, its two bundles, and in `copy` the sender's home folder, which is gone."""
    top = tmp_path_factory.mktemp("sent")
    project = (home := top / "home") / "my project"
    write(home, {"note": "n", "data/input": "x", "bin/tool.c": PROGRAM})
    write(home, {"lib/w.c": "int wanted(void) { return 'x'; }"})
    files = {"e.toml": EXPERIMENTS, "script.py": SCRIPT, "sibling.py": "TEXT = 'one'"}
    files |= {"parts/1": "one", "parts/2": "two", "tree/a": "", "verify": "#!/bin/sh\n"}
    write(project, files | {"out/old": "", "preload/x.c": "int extra;"})
    (project / "alias").symlink_to("parts/1")
    build = f"""cc -shared -fPIC -Wl,-soname,libw.so.1 lib/w.c -o lib/libw.so.1.0
        ln -s libw.so.1.0 lib/libw.so.1
        cc bin/tool.c lib/libw.so.1 -Wl,-rpath,{home}/lib -o bin/tool
        cd my*; cc -shared -fPIC preload/x.c -o preload/libextra.so"""
    subprocess.run(["sh", "-ec", build], cwd=home, check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
        run = measured(project / "e.toml", top / "run", ["mine"])
        assert not run.failed
        write_bundle(run, top / "plain.tgz", closure=False)
        write_bundle(run, top / "files.tgz", closure=False, files=True)
    home.rename(top / "copy")
    return top


@pytest.fixture
def own_home(sent, tmp_path, monkeypatch):
    """The reviewer has the sender's files at the same places in another home folder."""
    home = shutil.copytree(sent / "copy", tmp_path / "home", symlinks=True)
    monkeypatch.setenv("HOME", str(home))
    return home


def test_a_replay_runs_on_the_carried_files_though_the_originals_are_gone(sent, tmp_path):
    found = findings(sent / "files.tgz")
    assert not found.differences
    assert any("library ~/lib/libw.so.1.0" in line for line in found.foreign)

    again, departed = replayed(sent / "files.tgz", tmp_path / "again")
    assert {sample.status for sample in again.samples} == {"ok"}
    assert not departed
    assert footprints(again).keys() == footprints(load_run(sent / "run")).keys()
    assert not os.path.exists(again.plan.cells[0].cwd.replace("@{home}", str(Path.home())))


def test_an_interrupted_replay_keeps_its_private_folder_and_resumes(sent, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("bytelab.driver.run_rounds", interrupt)
        with pytest.raises(KeyboardInterrupt):
            replayed(sent / "files.tgz", tmp_path / "again")
    run = load_run(tmp_path / "again")
    folder = Path(run.plan.cells[0].cwd.replace("@{home}", str(Path.home())).split("/files/")[0])
    assert folder.stat().st_mode & 0o777 == 0o700
    assert {sample.status for sample in resume_replay(run, False).samples} == {"ok"}
    assert not folder.exists()


def test_without_files_the_bundle_says_what_a_reviewer_lacks(sent):
    with open_run_or_bundle(sent / "plain.tgz") as opened:
        account = (opened.bundle / layout.README).read_text()
    for name in ("~/bin/tool", "~/lib/libw.so.1.0", "~/data/input", "sibling.py", "libextra.so"):
        assert name in account


def test_the_same_files_in_another_home_are_no_difference(sent, own_home):
    assert findings(sent / "plain.tgz").differences == []


@pytest.mark.parametrize(
    "name",
    [
        "data/input",
        "bin/tool",
        "lib/libw.so.1.0",
        "my project/sibling.py",
        "my project/parts/2",
        "my project/preload/libextra.so",
    ],
)
def test_one_changed_byte_or_a_missing_file_is_refused_by_name(name, sent, own_home):
    content = (file := own_home / name).read_bytes()
    file.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    (difference,) = findings(sent / "plain.tgz").differences
    assert f"~/{name}" in difference
    assert "differs" in difference
    file.unlink()
    assert any(
        f"~/{name}" in d and "missing" in d for d in findings(sent / "plain.tgz").differences
    )


def test_a_link_that_leads_elsewhere_and_a_fuller_folder_are_differences(sent, own_home):
    (link := own_home / "my project/alias").unlink()
    link.symlink_to("../note")
    (own_home / "my project/parts/3").touch()
    folder_had, link_led = findings(sent / "plain.tgz").differences
    assert "alias" in link_led
    assert "had 2 names, and has 3" in folder_had


def test_a_dry_run_refuses_too_unless_differences_are_allowed(sent, bytelab):
    words = ["replay", sent / "plain.tgz", "--dry-run"]
    assert "~/data/input" in bytelab(*words, status=2).stderr
    assert "the subject differs" in bytelab(*words, "--allow-differences").stderr


def test_a_replay_that_used_other_bytes_after_all_does_not_pass(tmp_path, monkeypatch, capsys):
    command = '[[experiment]]\nname = "e"\ncommand = "sh -c \'cat $CHOSEN\'"'
    write(tmp_path, {"e.toml": command, "a": "a", "b": "b"})
    monkeypatch.setenv("CHOSEN", "a")
    measured(tmp_path / "e.toml", tmp_path / "run")
    monkeypatch.setenv("CHOSEN", "b")
    again, _ = replayed(tmp_path / "run", tmp_path / "again")
    assert show_replay(again) == 1
    assert f"did not use the input {tmp_path}/a" in capsys.readouterr().out


def sent_and_replayed(tmp_path, files, names=(), between=lambda: None):
    write(tmp_path / "p", files)
    run = measured(tmp_path / "p/e.toml", tmp_path / "run", names)
    account = write_bundle(run, tmp_path / "b.tgz", closure=False, files=True)
    shutil.rmtree(tmp_path / "p")
    between()
    again, departed = replayed(tmp_path / "b.tgz", tmp_path / "again")
    assert {(sample.status, sample.reason) for sample in again.samples} == {("ok", "")}
    return account, departed + read_note(again.path).differences


def test_a_set_up_makes_its_files_again_and_other_ones_are_no_reproduction(tmp_path, monkeypatch):
    files = dict.fromkeys("abcdefghijkl", "") | {
        "e.toml": '[[experiment]]\nname = "e"\nprepare = "make -s"\ncommand = "cat same other"',
        "Makefile": "all: same other\nsame:\n\tseq 999 >same\nother:\n\tseq $$N >other\n",
    }
    monkeypatch.setenv("N", "1")
    account, found = sent_and_replayed(tmp_path, files, (), lambda: monkeypatch.setenv("N", "999"))
    assert found == ["the set-up of e default made other with 3,888 bytes, and not 2"]
    assert f"names without content, since a cell lists their folder: {tmp_path}/p/a" in account


def test_a_trial_that_reads_a_file_without_content_is_no_reproduction(tmp_path):
    if os.statvfs(lab.cache_dir()).f_flag & os.ST_NOATIME:
        pytest.skip("such a file cannot be read here at all")
    pick = "set -- d/*; test -e ran && shift; : >ran; cat $1"
    files = {"e.toml": '[[experiment]]\nname = "e"\ncommand = "sh s"', "s": pick}
    _, found = sent_and_replayed(tmp_path, files | {"d/one": "1", "d/two": "2"})
    assert found == ["a cell read two, which the bundle has only the name of"]


def test_the_senders_preload_travels_and_the_reviewers_own_is_refused(tmp_path, monkeypatch):
    files = {"e.toml": '[[experiment]]\nname = "e"\ncommand = "grep -q jemalloc /proc/self/maps"'}
    plain = tmp_path / "plain"
    write(plain, {"e.toml": '[[experiment]]\nname = "e"\ncommand = "true"'})
    measured(plain / "e.toml", plain / "run")
    monkeypatch.setenv("LD_PRELOAD", "libjemalloc.so.2")
    assert "unset LD_PRELOAD" in findings(plain / "run").differences[0]
    assert not sent_and_replayed(tmp_path, files, (), lambda: monkeypatch.delenv("LD_PRELOAD"))[1]


def test_a_virtual_environment_that_is_an_environments_python_travels(tmp_path):
    venv.create(tmp_path / "p/venv", symlinks=True)
    text = "environment.v.python = 'venv/bin/python'\n[[experiment]]\nname = 'e'\n"
    files = {"e.toml": text + "command = 'python3 s.py'", "s.py": "import sys"}
    assert not sent_and_replayed(tmp_path, files, ["v"])[1]


def test_a_cache_that_cannot_be_entered_does_not_stop_the_inventory(monkeypatch):
    def refuse(*_):
        raise PermissionError

    expected = f"{os.path.realpath(lab.programs_dir())}/"
    for name in ("glob", "iterdir"):
        monkeypatch.setattr(type(lab.cache_dir()), name, refuse)
    assert expected in inventory.labs_folders()


def test_private_files_and_their_digests_stay_out(tmp_path, monkeypatch, capsys):
    key = "-----BEGIN RSA " + "PRIVATE KEY-----\nMIIEowIBAAKCAQEA" + "x" * 2000
    private = {
        ".toolrc": "first",
        "dotfiles/behind": "second",
        "p/.env": "third",
        "p/plain.txt": key,
        "p/db.ini": "password = hunter2hunter",
        "p/s.xml": "<password>Sw0rdfish92</password>",
        "p/log": "x" * 2000 + "q7Zk29xLm4Pw",
    }
    words = "../.toolrc ../.linked .env plain.txt db.ini s.xml log alias hard public changed"
    write(home := tmp_path / "home", private | {".ssh/k": "fourth", ".hard": "fifth"})
    write(home / "p", {"e.toml": f'[[experiment]]\nname = "e"\ncommand = "cat {words}"'})
    write(home / "p", {"public": "for all", "changed": "before"})
    (home / ".linked").symlink_to("dotfiles/behind")
    (home / "p/alias").symlink_to("../.ssh/k")
    (home / "p/hard").hardlink_to(home / ".hard")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("SERVICE_TOKEN", "q7Zk29xLm4Pw")
    run = measured(home / "p/e.toml", tmp_path / "run")
    (home / "p/changed").write_text("after!")
    account = write_bundle(run, tmp_path / "b.tgz", closure=False, files=True)

    with tarfile.open(tmp_path / "b.tgz") as tar:
        held = b"".join(
            m.name.encode() + tar.extractfile(m).read() for m in tar if "source/" not in m.name
        )
    assert b"for all" in held
    assert b"after!" not in held
    assert str(home).encode() not in held
    assert "changed or gone since they were measured: ~/p/changed" in account
    for text in (*private.values(), "fourth", "fifth"):
        assert hashlib.sha256(text.encode()).hexdigest().encode() not in held
    said = capsys.readouterr().err
    assert all(f"~/{name}\n" in said for name in (*private, ".ssh/k", "p/hard"))


def test_a_module_in_the_machines_python_is_named_and_checked(tmp_path):
    module = ".pyenv/lib/site-packages/mine/__init__.py"
    write(tmp_path, {"e.toml": f'[[experiment]]\nname = "e"\ncommand = "sh {module}"', module: ":"})
    run = measured(tmp_path / "e.toml", tmp_path / "run")
    assert "at your versions: mine." in write_bundle(run, tmp_path / "sent", closure=False)
    (tmp_path / module).write_text("true")
    (difference,) = findings(run.path).differences
    assert module in difference


def test_a_list_that_was_cut_does_not_look_complete(tmp_path, monkeypatch):
    write(tmp_path, {"e.toml": '[[experiment]]\nname = "e"\ncommand = "cat a b c"'})
    write(tmp_path, dict.fromkeys("abc", ""))
    monkeypatch.setattr(inventory, "MAX_NEEDS", 2)
    run = measured(tmp_path / "e.toml", tmp_path / "run")
    assert "only 2 are recorded" in write_bundle(run, out := tmp_path / "sent", False, files=True)
    assert any("only 2 are recorded" in note for note in findings(out).notes)


def test_too_much_is_refused_when_it_is_bundled(sent, own_home, tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match=r"the limit is 1,000 B\. The largest is"):
        write_bundle(load_run(sent / "run"), tmp_path / "b", closure=False, files=True)


def lay_out_instead(sent, tmp_path, needs):
    """Lays out a bundle whose footprints claim these needs, all with one carried content."""
    (bundle := tmp_path / "bundle" / layout.FILES).mkdir(parents=True)
    (bundle / (digest := hashlib.sha256(b"x" * 100).hexdigest())).write_text("x" * 100)
    (bundle.parent / layout.FILES_INDEX).write_text(json.dumps({}))
    run = load_run(sent / "run")
    claimed = Inventory("/p", {path: replace(need, sha256=digest) for path, need in needs.items()})
    for sample in (sample for sample in run.samples if sample.footprint):
        sample.footprint = replace(sample.footprint, inventory=claimed)
    Placement(Supply(run, bundle.parent, None), tmp_path / "private/root").lay_out()


@pytest.mark.parametrize("path", ["/../x", "~/../../../x", "../x", "/a//b", "/a\0", "/a" * 200])
def test_a_path_that_could_leave_the_private_folder_is_refused(path, sent, tmp_path):
    with pytest.raises(InputError, match="damaged"):
        lay_out_instead(sent, tmp_path, {path: Need("input")})
    assert not (tmp_path / "private").exists()


def test_nothing_is_written_through_a_link_that_a_bundle_asks_for(sent, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    link = Need("link", target=str(outside))
    lay_out_instead(sent, tmp_path, {"/p/a": link, "/p/a/b": link, "/p/a/b/c": Need("input")})
    assert not list(outside.iterdir())
    assert (tmp_path / "private/root/p/a/b/c").is_file()


def test_one_file_under_many_names_counts_for_each(sent, tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="unpack to 1,100 B"):
        lay_out_instead(sent, tmp_path, {f"/p/{n}": Need("input") for n in range(11)})


@pytest.mark.parametrize(
    ("text", "moved"),
    [
        ("cat '/srv/my data/in' >/srv/my\\ data/o", "cat 'R/srv/my data/in' >/srv/my\\ data/o"),
        ("--in=/opt/p/x -L/opt/p a:/opt/p/*.c", "--in=R/opt/p/x -LR/opt/p a:R/opt/p/*.c"),
        (
            "@{home}/p/x @{home}/.pyenv/shims/python",
            "R/home/sender/p/x @{home}/.pyenv/shims/python",
        ),
        ("/dev/null /opt/q ./opt/p s/opt/p/ @{scratch}/opt/p http://opt/p /opt/p/disk/x", None),
    ],
)
def test_only_the_paths_of_carried_files_are_moved(text, moved):
    mover = Mover("R", ["/srv/my data/in", "/opt/p/x", "~/p/x"], ["/opt/p/disk"])
    assert mover.text(text) == (moved or text)


def test_moving_only_ever_puts_the_root_before_a_path():
    rng, mover = random.Random(1), Mover("R", ["/opt/p/x", "/opt/a b/c"], [])
    pieces = ["/opt", "/p", "/x", "/a b", "/", " ", "'", '"', "=", ":", "-I", "..", "\n", "$"]
    for _ in range(2000):
        text = "".join(rng.choices(pieces, k=rng.randrange(12)))
        assert mover.text(text).replace("R/opt/", "/opt/") == text
