"""A mail keeps to 72 columns of ASCII that mail and git leave alone, whatever a user's text is."""

import io
import os
import re
import shlex
import subprocess

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from bytelab.bundles.reading import open_run
from bytelab_analysis.document.blocks import Command, Entry, Items, Section, Table, Text
from bytelab_analysis.document.to_mail import mail_text
from bytelab_analysis.export import export_run
from counted import counted_run
from folders import ROOT
from report_runs import ladder

AWKWARD = [
    "From",
    "From:",
    "---",
    "--",
    "diff",
    "Index:",
    ">",
    "#",
    "'",
    '"',
    "\\",
    "$x",
    "\n",
    "\t",
]
PARTS = st.sampled_from(
    [*AWKWARD, " ", " ", "é", "µs", "日本", "x" * 67, "-" * 80, "a/b,", "plain"]
)
TEXTS = st.lists(PARTS, max_size=12).map("".join)


def require_safe(mail):
    for line in mail.split("\n"):
        assert re.fullmatch(r"([ -~]{0,71}[!-~])?", line), line
        assert not re.match(r"From[ :]|---|-- |diff |Index: |[>#]", line), line


def mail_of(run):
    export_run(run, "mail", out := io.StringIO())
    require_safe(out.getvalue())
    return out.getvalue()


@given(st.lists(TEXTS, min_size=5, max_size=5))
def test_any_text_is_made_safe(texts):
    table = Table(["name", *texts[1:4]], [texts[0], [*map(Entry, texts[1:])]])
    require_safe(mail_text([Text(texts[0]), Section("", texts[1], [Items(texts)]), table]))


@given(st.lists(TEXTS, min_size=1, max_size=5))
@example(["--only", "x" * 65 + "---From " + "y" * 70])
def test_a_wrapped_command_gives_a_shell_the_same_words(words):
    wrapped = mail_text([Command(shlex.join(["printf", r"%s\0", *words]))])
    require_safe(wrapped)
    printed = subprocess.run(["bash", "-c", wrapped], capture_output=True, check=True).stdout
    assert printed.decode().split("\0")[:-1] == words


def test_a_wrapped_command_still_expands_the_home_folder():
    wrapped = mail_text([Command('echo "$HOME"' + "/folder" * 20)])
    env = os.environ | {"HOME": "/h"}
    assert (
        subprocess.check_output(["bash", "-c", wrapped], env=env) == b"/h" + b"/folder" * 20 + b"\n"
    )


def test_git_takes_all_of_it_for_a_commit_message(tmp_path):
    mail = mail_of(counted_run(tmp_path / "run"))
    message = f"From: A <a@example.invalid>\nSubject: [PATCH] x\n\n{mail}"
    words = ["git", "mailinfo", "--scissors", "message", "patch"]
    subprocess.run(words, cwd=tmp_path, input=message.encode(), capture_output=True, check=True)
    assert (tmp_path / "message").read_text() == mail


def test_two_kernels_of_a_run_get_marks_functions_and_their_command(tmp_path):
    text = " ".join(mail_of(counted_run(tmp_path / "run")).replace("\\\n", "").split())
    assert re.search(r"\| write-read \| [\d.]+ instr/B \| \(I\) 0.900x \|", text)
    assert "(I) pipe-ladder write-read: psi_group_change -" in text
    assert text.endswith("pipe-ladder --kernel stock --kernel no-psi --accel count")


def test_a_native_run_is_set_against_its_baselines(tmp_path):
    text = " ".join(mail_of(ladder(tmp_path / "run", noise=0)).split())
    assert "| 2.00 GiB/s | (I) 4.00x | 4.00 to 4.00 |" in text


@pytest.mark.parametrize(
    "name", ["frozen/run-1", "frozen/bundle-1.tar.gz", "runner/revisions/format-1"]
)
def test_a_run_of_an_earlier_release_gets_a_table(name):
    with open_run(ROOT / "tests" / name) as run:
        assert "| Benchmark" in mail_of(run)
