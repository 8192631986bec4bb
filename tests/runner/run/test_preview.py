"""What the lab does once it has seen how long a user's commands take."""

from collections import Counter

import pytest

from bytelab.measure.cells import MeasureSettings, define
from bytelab.plan import build_plan
from bytelab.run.preview import Preview, time_ahead, trim_control
from bytelab.run.sampling import set_rule


def planned(commands, seconds, kind="measure", **rule):
    plan = build_plan([define(commands, MeasureSettings())], 1)
    plan.kind = kind
    set_rule(plan, **rule)
    return plan, Preview({(cell.id, "native"): seconds for cell in plan.cells}, untimed_s=1)


@pytest.mark.parametrize(
    ("commands", "seconds", "kind", "rounds"),
    [
        (["true", "false"], 0.015, "measure", 8),
        (["true", "false"], 1, "measure", 0),
        (["true"], 1, "measure", 30),
        (["true", "false"], 1, "run", 30),
    ],
)
def test_a_control_that_nothing_waits_for_gets_one_interval_if_that_is_cheap(
    commands, seconds, kind, rounds
):
    plan, seen = planned(commands, seconds, kind, rounds=30)
    trim_control(plan, seen)
    counts = Counter(trial.cell for trial in plan.trials)
    assert [counts[cell.id] for cell in plan.cells] == [30] * len(commands) + [rounds]


@pytest.mark.parametrize(
    ("seconds", "rule", "ahead"),
    [
        (0.25, {}, (5, 21)),
        (3, {}, (49, 49)),
        (3, {"budget": 10}, (11, 11)),
        (3, {"rounds": 2}, (13, 13)),
    ],
)
def test_the_time_ahead_runs_from_the_first_interval_to_the_budget(seconds, rule, ahead):
    plan, seen = planned(["true", "false"], seconds, **rule)
    trim_control(plan, seen)
    assert time_ahead(plan, seen) == ahead


def test_the_time_is_told_before_the_first_round_unless_it_is_short(bytelab):
    told = bytelab("measure", "true", "sleep 0.02").stderr
    assert told.index("The trials will take from") < told.index("round 1")
    assert "will take" not in bytelab("measure", "--rounds=1", "true", "sleep 0.02").stderr


def test_the_report_of_two_commands_is_drawn_without_matplotlib(bytelab):
    done = bytelab("measure", "--rounds=2", "true", "true", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "charts.bars" in done.stderr
    assert "matplotlib" not in done.stderr
