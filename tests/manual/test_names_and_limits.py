"""The paths, options, keys and limits that the manual names are those of the code."""

import re

import click
import pytest

from bytelab import plan
from bytelab.cli import cli
from bytelab.execute.timing import added_shell, records
from bytelab.experiments import catalogue, expand, schema
from bytelab.measure import cells
from bytelab_analysis import model
from folders import ROOT

PAGES = {page.stem: page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
COMMANDS_OF_PAGE = {
    "bundles": ["replay"],
    "commands": ["bench-all", "run"],
    "gate": ["gate", "bisect"],
    "own-programs": ["measure"],
    "runners": ["fleet"],
}
OPTIONS_OF_OTHER_TOOLS = {"--show-lost-events", "--stop-at-size"}


def code_spans(text):
    prose = re.sub(r"^```.*?^```", "", text, flags=re.DOTALL | re.MULTILINE)
    return re.findall(r"`([^`]+)`", prose)


def options_in(spans):
    words = [word for span in spans if span.startswith("-") for word in re.split(r"[\s=]", span)]
    return {word for word in words if re.fullmatch(r"--?[A-Za-z][\w-]*", word)}


def spellings(command):
    """Gives the spellings of each option, including those of any subcommand."""
    found = [set(param.opts) for param in command.params if isinstance(param, click.Option)]
    if isinstance(command, click.Group):
        for name in command.list_commands(click.Context(command)):
            found += spellings(subcommand(name, command))
    return found


def subcommand(name, group=cli):
    return group.get_command(click.Context(group), name)


@pytest.mark.parametrize("page", sorted(PAGES))
def test_the_paths_named_exist(page):
    folders = "analysis|benchmarks|ci|.ci|examples|kernels|results|runner|tests|tools|workloads"
    spans = code_spans(PAGES[page])
    # A capital letter marks a placeholder, as in results/RUN.
    paths = [span for span in spans if re.fullmatch(rf"(?:{folders})/[a-z\d_./*-]*", span)]
    if page == "performance":
        paths += [f"benchmarks/{span.split()[0]}" for span in spans if re.match(r"\w+\.py", span)]
    tops = [ROOT, ROOT / "runner/bytelab"] if page == "architecture" else [ROOT]
    assert [path for path in paths if not any(any(top.glob(path)) for top in tops)] == []


def test_the_pages_that_the_source_names_exist():
    folders = ("analysis", "ci", ".github", "runner", "tools", "workloads")
    suffixes = (".c", ".h", ".nix", ".py", ".rs", ".sh", ".toml", ".yml")
    files = [path for folder in folders for path in (ROOT / folder).rglob("*")]
    texts = [path.read_text() for path in files if path.suffix in suffixes]
    named = set(re.findall(r"docs/([\w-]+)\.md", "".join(texts)))
    assert named
    assert named - set(PAGES) == set()


@pytest.mark.parametrize("page", COMMANDS_OF_PAGE)
def test_a_table_of_options_has_only_those_of_its_commands(page):
    known = [each for name in COMMANDS_OF_PAGE[page] for each in spellings(subcommand(name))]
    first_cells = re.findall(r"^\| (`-.*?) \| ", PAGES[page], re.MULTILINE)
    shown = options_in(code_spans(" ".join(first_cells)))
    assert shown
    assert shown.difference(*known) == set()


def test_every_long_option_named_belongs_to_a_command_a_workload_or_a_benchmark():
    sources = [*ROOT.glob("workloads/*/*.[chp]*"), *ROOT.glob("workloads/*/*/*.rs")]
    text = "".join(path.read_text() for path in [*sources, *ROOT.glob("benchmarks/*.py")])
    of_programs = {f"--{name}" for name in re.findall(r'"(?:--)?([a-z][\w-]*)"', text)}
    named = {option for page in PAGES.values() for option in options_in(code_spans(page))}
    unknown = named.difference(*spellings(cli), of_programs, OPTIONS_OF_OTHER_TOOLS, {"--help"})
    assert {option for option in unknown if option.startswith("--")} == set()


def test_every_option_of_every_command_is_in_the_manual():
    words = set(re.findall(r"(?<![\w-])--?[A-Za-z][\w-]*", "".join(PAGES.values())))
    assert [names for names in spellings(cli) if not names & {*words, "--version"}] == []


def test_the_experiment_keys_listed_are_those_of_the_schema():
    keys = PAGES["experiments"].partition("## Placeholders")[0]
    listed = code_spans(" ".join(re.findall(r"^\| (`.*?) \| ", keys, re.MULTILINE)))
    assert {*listed, "cell"} == set(schema.ExperimentSpec.__struct_fields__)


def test_the_experiments_that_commands_run_exist():
    runs = re.findall(r"bytelab run((?: [a-z][a-z-]*(?=[\s`]))+)", "".join(PAGES.values()))
    assert runs
    for names in runs:
        assert catalogue.resolve(names.split())


@pytest.mark.parametrize(
    ("page", "sentence"),
    [
        ("commands", f"| cells in an experiment | {expand.MAX_CELLS:,} |"),
        ("commands", f"| rounds | {plan.MAX_ROUNDS:,} |"),
        ("commands", f"| trials in a plan | {plan.MAX_TRIALS:,} |"),
        ("commands", f"| records from one trial | {records.MAX_RECORDS:,};"),
        ("formats", f"format is version {model.FORMAT},"),
        ("method", f"first gets {plan.ROUNDS['default']} rounds, or {plan.ROUNDS['full']} with"),
        ("own-programs", f"| {plan.ROUNDS['default']} rounds, and then more"),
        ("own-programs", f"its first {added_shell._ROUNDS_RUN_AGAIN} rounds"),
        ("own-programs", f"Up to {cells.MAX_COMMANDS} commands"),
    ],
)
def test_a_limit_or_a_default_is_the_one_in_the_code(page, sentence):
    assert sentence in " ".join(PAGES[page].split())
