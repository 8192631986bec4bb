"""Runs every recipe of docs/own-programs.md, once through and without rendering its report."""

import re
import shlex
import shutil
import subprocess

import pytest

from bytelab import driver
from bytelab.cli import cli
from bytelab.commands import _publish as publish
from folders import ROOT

PAGE = ROOT / "docs/own-programs.md"
EXAMPLES = re.findall(r"\| `bytelab (\w+ .*)` \|$", PAGE.read_text(), re.MULTILINE)


@pytest.mark.slow
def test_the_examples_run(tmp_path, monkeypatch):
    # What the examples take for granted. Programs that a machine may lack are stood in for.
    files = {"file": "TODO\n", "my_alias.sh": "alias my_alias=true\n", "main.cpp": ""}
    files["Makefile"] = "all:\n\ttouch built\nclean:\n\trm -f built\n"
    stand_ins = {"hexdump": "od", "xxd": "od", "gcc": "true", "clang": "true", "zsh": "bash"}
    work, programs = tmp_path / "work", tmp_path / "bin"
    work.mkdir()
    programs.mkdir()
    for name, text in files.items():
        (work / name).write_text(text)
    for name, program in (stand_ins | {"sleep": "true"}).items():
        (programs / name).write_text(f'#!/bin/sh\nexec {shutil.which(program)} "$@"\n')
        (programs / name).chmod(0o755)
    monkeypatch.chdir(work)
    monkeypatch.setenv("PATH", str(programs), prepend=":")
    monkeypatch.setenv("BASH_FUNC_my_function%%", "() { true; }")
    monkeypatch.setattr(publish, "render_report", lambda *_, **__: None)
    monkeypatch.setattr(driver, "_warn_if_busy", lambda *_: None)

    kind = subprocess.check_output(["stat", "-fc%T", work], text=True).strip()
    assert len(EXAMPLES) > 15
    for number, example in enumerate(EXAMPLES):
        name, *words = shlex.split(example)
        if name == "measure":
            words = ["--runs=1", f"--out={tmp_path / str(number)}", *words]
        refused = "--cold" in words and kind == "tmpfs"
        assert (cli.main([name, *words], standalone_mode=False) or 0) == refused, example
