"""The README and docs/. A block marked sh is run; one marked console says why it is not."""

import os
import re
import shlex
import subprocess
import sys

import click
import pytest

from bytelab.cli import cli
from bytelab.experiments import catalogue
from bytelab.install import lab
from folders import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CHANGELOG = ROOT / "CHANGELOG.md"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def pages_with(language):
    return [pytest.param(page, id=page.stem) for page in PAGES if blocks(page, language)]


@pytest.mark.slow
@pytest.mark.parametrize("page", pages_with("sh"))
def test_the_examples_run(page, tmp_path):
    for folder in ("build", "examples", "workloads"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    for script in blocks(page, "sh"):
        done = subprocess.run(
            ["bash", "-e", "-c", script],
            cwd=tmp_path,
            env=os.environ | {"PATH": lab.tool_path()},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, script + done.stdout + done.stderr


def test_the_python_examples_run(tmp_path):
    program = "\n".join(blocks(ROOT / "docs/python.md", "python"))
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert (tmp_path / "naps/report/index.html").exists()


@pytest.mark.parametrize("page", pages_with("console"))
def test_a_block_that_is_not_run_here_says_what_it_needs_or_which_test_runs_it(page):
    for block in blocks(page, "console"):
        mark = re.match(r"# (?:needs \w.*|run by (tests/\S+))\n", block)
        assert mark, block
        assert not mark[1] or (ROOT / mark[1]).is_file()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_commands_that_are_not_run_use_goals_and_options_that_exist(page):
    makefiles = (ROOT / "Makefile").read_text() + (ROOT / "ci/targets.mk").read_text()
    in_blocks = re.findall(r"^\$ (.*)", "".join(blocks(page, "console")), re.MULTILINE)
    in_prose = re.findall(r"`((?:bytelab|make) [a-z][^`]*)`", page.read_text())
    for line in in_blocks + in_prose:
        program, *words = shlex.split(line, comments=True)
        if program == "make":
            assert re.search(rf"^{words[0]}:", makefiles, re.MULTILINE), line
        if program == "bytelab":
            command = cli
            while isinstance(command, click.Group):
                command = command.get_command(click.Context(command), words.pop(0))
            assert command, line
            command.make_parser(click.Context(command, **command.context_settings)).parse_args(
                words
            )


@pytest.mark.parametrize("page", pages_with("toml"))
def test_the_experiment_files_shown_load(page, tmp_path):
    for text in blocks(page, "toml"):
        if "[[experiment]]" in text:
            (tmp_path / "shown.toml").write_text(text)
            assert catalogue.load_file(tmp_path / "shown.toml")[0].cells


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, CHANGELOG], ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page_and_the_manual_every_command():
    readme, commands = PAGES[0].read_text(), (ROOT / "docs/commands.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
    assert [
        name for name in cli.list_commands(click.Context(cli)) if f"`{name}" not in commands
    ] == []


@pytest.mark.parametrize("package", ["runner/bytelab", "analysis/bytelab_analysis"])
def test_the_architecture_names_every_folder_and_loose_module_and_no_other(package):
    page = (ROOT / "docs/architecture.md").read_text()
    table = page.partition(f"| in `{package}/` |")[2].partition("\n\n")[0]
    first_column = " ".join(re.findall(r"^\| ([^|]*)", table, re.MULTILINE))
    named = {*re.findall(r"`([\w/]+/)`", table), *re.findall(r"`(\w+\.py)`", first_column)}
    top = ROOT / package
    files = [
        path.relative_to(top) for path in top.rglob("*.*") if "__" not in str(path.parent.name)
    ]
    folders = {f"{file.parent}/" for file in files if file.parent.name}
    loose = {path.name for path in top.glob("[a-z]*.py")}
    assert named == folders | loose
