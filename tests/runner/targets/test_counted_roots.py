"""What of a counted guest's root may be handed to a reviewer."""

import os
import shutil
from pathlib import Path

import pytest

from bytelab.targets.counted.files import Files
from bytelab.targets.counted.initramfs import Member
from bytelab.targets.counted.roots import _without_people, make_root
from bytelab.targets.guest.protocol import CountCells
from bytelab_analysis.model import Cell

pytestmark = pytest.mark.skipif(os.uname().machine != "x86_64", reason="guests need x86-64")


@pytest.fixture
def home(tmp_path, monkeypatch):
    (home := tmp_path / "alice").mkdir()
    monkeypatch.setenv("HOME", str(home))
    return home


def root_with(path, **env):
    cell = Cell("x", "x", {}, [["true"]], cwd="@{home}")
    orders = CountCells([cell], 1, 1, "", {"HOME": os.environ["HOME"], **env}, "", False)
    pieces, private = make_root(Files(frozenset([path])), orders)
    return b"".join(pieces), private


def test_a_root_does_not_name_the_home_folder(home):
    with open(shutil.copy("/bin/sh", home / "program"), "ab") as program:
        program.write(f"{home}/source.c".encode())
    root, private = root_with(home / "program")
    assert (private, bytes(home) in root) == ("", False)
    assert bytes(home.with_name("xxxxx") / "source.c") in root


def test_a_program_keeps_the_paths_that_only_end_like_roots_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/root")
    with open(shutil.copy("/bin/sh", tmp_path / "program"), "ab") as program:
        program.write(b"\0/proc/self/root\0/proc/%d/root/etc\0/root/source.c\0")
    root, _ = root_with(tmp_path / "program")
    assert b"\0/proc/self/root\0/proc/%d/root/etc\0/xxxx/source.c\0" in root


def test_data_that_names_the_home_folder_is_neither_changed_nor_shared(home):
    (home / "list").write_text(f"{home}/input\n")
    root, private = root_with(home / "list")
    assert private
    assert bytes(home / "input") in root
    assert bytes(home.with_name("xxxxx")) not in root


def test_a_root_with_a_key_or_a_secret_is_not_shared(home, monkeypatch):
    (home / ".netrc").write_text("machine\n")
    assert root_with(home / ".netrc")[1] == "~/.netrc looks private"
    monkeypatch.setenv("API_TOKEN", "s3cr3t-9f8e7d6c5b4a")
    assert "secret" in root_with(home, API_TOKEN=os.environ["API_TOKEN"])[1]


def test_a_guest_knows_the_systems_accounts_and_no_persons(home):
    assert not root_with(Path("/etc/passwd"))[1]
    accounts = (
        b"root:x:0:0::/root:/bin/sh\nalice:x:1000:100:Alice:/a:/bin/sh\nnobody:x:65534:1:::\n"
    )
    groups = b"sudo:x:27:alice,bob\nalice:x:1000:\n"
    kept = [
        _without_people(Member(name, 0o100644, content)).content
        for name, content in (("/etc/passwd", accounts), ("/etc/group", groups))
    ]
    assert kept == [b"root:x:0:0::/root:/bin/sh\nnobody:x:65534:1:::\n", b"sudo:x:27:\n"]
