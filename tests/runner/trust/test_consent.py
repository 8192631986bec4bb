"""What counts as one of the lab's own cells, and so runs without a question."""

import tarfile
from dataclasses import replace

import pytest

from bytelab.experiments import catalogue
from bytelab.plan import build_plan
from bytelab.trust.consent import foreign_cells, show_foreign
from bytelab_analysis.rundir import load_run
from folders import FROZEN


@pytest.mark.parametrize(
    "change",
    [
        {"before_each": [["touch", "planted"]]},
        {"cleanup": [["touch", "planted"]]},
        {"stdin": "planted"},
        {"cold": ["planted"]},
    ],
)
def test_a_step_that_is_added_to_one_of_the_lab_s_cells_is_shown(change, capsys):
    plan = build_plan(catalogue.resolve(["pipe-ladder"]), rounds=1)
    plan.cells[0] = replace(plan.cells[0], **change)
    assert foreign_cells(plan) == plan.cells[:1]
    show_foreign(plan.cells[:1])
    assert "planted" in capsys.readouterr().err


def test_the_released_version_s_own_cells_are_not_foreign(tmp_path):
    with tarfile.open(FROZEN / "default-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    plan = load_run(next(tmp_path.rglob("plan.json")).parent).plan
    assert plan.cells
    assert foreign_cells(plan) == []
