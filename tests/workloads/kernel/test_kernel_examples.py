"""The ready experiment files for other people's kernel benchmarks."""

import shutil

import pytest

from bytelab.experiments.catalogue import load_file
from bytelab.run.session import open_session
from bytelab_analysis.model import OPERATIONS_DONE, Trial
from folders import ROOT


def cells_of(name):
    [definition] = load_file(ROOT / f"examples/kernel/{name}.toml")
    return [cell for cell, _ in definition.cells]


@pytest.mark.parametrize("name", ["stress-ng", "will-it-scale", "perf-bench"])
def test_each_file_reads_its_tools_score(name):
    assert {cell.score.format for cell in cells_of(name)} == {name}


@pytest.mark.parametrize("name", ["stress-ng", "perf-bench"])
def test_a_cell_gives_one_score_and_the_operations_that_counting_needs(name):
    cell = cells_of(name)[0]
    [words] = cell.command
    if not shutil.which(words[0]):
        pytest.skip(f"needs {words[0]}")
    with open_session() as session:
        [sample] = session.executor.run(cell, Trial(cell.id, cell.id, 0))
    assert sample.status == "ok", sample.reason
    assert str(sample.facts[OPERATIONS_DONE]) in words
