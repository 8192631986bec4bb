"""What counts as one of the lab's own cells, and so runs without a question."""

from dataclasses import replace

import pytest

from bytelab.bundles.reading import open_run
from bytelab.experiments import catalogue
from bytelab.plan import build_plan
from bytelab.trust.consent import foreign_cells, show_foreign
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


def test_an_old_runs_cells_are_shown_only_where_the_labs_own_have_changed_since():
    with open_run(FROZEN / "default-1.tar.xz") as old:
        foreign = foreign_cells(old.plan)
    assert 0 < len(foreign) < len(old.plan.cells) / 2
