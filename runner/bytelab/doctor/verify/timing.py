"""Checks the clock against sleeps, and the verdicts against a planted gap and equal work."""

import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from bytelab.doctor.verify.findings import Ended, Finding, Outcome
from bytelab.doctor.verify.runs import carry_out, own_cell, plan_of, users_cell, work
from bytelab.run.rounds import FollowUp
from bytelab.run.sampling import more_rounds, next_trials, set_rule
from bytelab_analysis.decisions.quality import describe_load, is_busy
from bytelab_analysis.decisions.questions import Question, question_about
from bytelab_analysis.model import NATIVE, Cell, Plan
from bytelab_analysis.rundir import Run
from bytelab_analysis.stats import MARGIN, Estimate, Verdict
from bytelab_analysis.summary import Comparison, Summary
from bytelab_analysis.wording.ratios import ratio_and_verdict, spell_ratio

GAP = 1.1
BUDGET_S = 12.0
_GUEST_BUDGET_S = 40.0  # each round is a boot
_BIAS = 1.025  # an interval that comes this near the truth agrees with it
_SLEEP_MS, _LONGER_SLEEP_MS = 10, 60
_SLEEP_ROUNDS = 20
_SLEEP_ERROR_MS = 1.0
_TRIAL_LOOPS = 4_000_000
_LEAST_WORK_NS = 15e6
_WORK_TO_START = 20  # so that starting a process takes under a tenth of the gap away
_TURN_LOOPS = 50_000
_TURN_MS = 3


@dataclass(frozen=True)
class _Truth:
    subject: str
    speed: float  # over the baseline's
    verdict: Verdict

    @property
    def near(self) -> tuple[float, float]:
        return self.speed / (1 + MARGIN), self.speed * (1 + MARGIN)


_TRUTHS = {
    "longer": _Truth("a planted 10% gap", 1 / GAP, "slower"),
    "equal": _Truth("equal work", 1, "same"),
}


def check_clock(folder: Path) -> Iterator[Finding]:
    cells = [users_cell(f"{ms} ms", work(sleep=ms), folder) for ms in (_SLEEP_MS, _LONGER_SLEEP_MS)]
    return _confirmed(lambda: _timed(plan_of(cells, _SLEEP_ROUNDS), folder), judge_sleeps)


def check_commands(folder: Path) -> Iterator[Finding]:
    cells = _three(_loops_to_hide_start(folder), lambda n, words: users_cell(n, words, folder))
    return _check_gap(plan_of(cells), folder, "whole commands")


def check_turns(folder: Path, kernel: str = "", accel: str = "auto") -> Iterator[Finding]:
    def cell(name: str, words: list[str]) -> Cell:
        return replace(own_cell(name, [*words, f"--time={_TURN_MS}"]), turn_ms=_TURN_MS)

    plan = plan_of(_three(_TURN_LOOPS, cell), kernel=kernel, accel=accel)
    return _check_gap(plan, folder, "KVM guest" if kernel else "turns")


def judge_sleeps(run: Run) -> list[Finding]:
    """Starting the process takes as long for both sleeps, so it cancels in their difference."""
    short, long = Summary(run).results
    gaps = [(b.ns - a.ns) / 1e6 for a, b in zip(short.ok, long.ok, strict=True)]
    gap, truth = short.rule.interval(gaps), _LONGER_SLEEP_MS - _SLEEP_MS
    assert gap.low is not None
    assert gap.high is not None
    outcome: Outcome = "not judged"
    if gap.high < truth - _SLEEP_ERROR_MS or gap.low > truth + _SLEEP_ERROR_MS:
        outcome = "FAILED"
    elif truth * (1 - MARGIN) <= gap.low and gap.high <= truth * (1 + MARGIN):
        outcome = "passed"
    expected = f"sleeps of {_SLEEP_MS} and {_LONGER_SLEEP_MS} ms differ by {truth} ms"
    seen = f"{gap.median:.2f} ms ({gap.low:.2f} to {gap.high:.2f})"
    return [Finding("clock", outcome, seen, expected)]


def judge_gap(run: Run, how: str) -> list[Finding]:
    findings = []
    for comparison in Summary(run).comparisons:
        truth = _TRUTHS[comparison.candidate.name]
        ratio = spell_ratio(Estimate(truth.speed, *truth.near, 0))
        expected = f"{ratio.figure} {truth.verdict}, with an interval inside {ratio.interval}"
        seen = f"{ratio_and_verdict(comparison)}, over {comparison.ratio.n} rounds"
        seen += f": {comparison.note}" if comparison.note else ""
        outcome = _outcome(comparison, truth)
        findings.append(Finding(f"{how}: {truth.subject}", outcome, seen, expected))
    return findings


def _outcome(comparison: Comparison, truth: _Truth) -> Outcome:
    low, high = comparison.ratio.low, comparison.ratio.high
    if comparison.note or low is None or high is None:
        return "not judged"
    disagrees = high < truth.speed / _BIAS or low > truth.speed * _BIAS
    if disagrees or comparison.verdict not in (truth.verdict, "inconclusive"):
        return "FAILED"
    is_near = truth.near[0] <= low and high <= truth.near[1]
    return "passed" if is_near and comparison.verdict == truth.verdict else "not judged"


def _open_questions(summary: Summary) -> Iterator[Question]:
    """A verdict may rest on a wide interval, so rounds go on until that is near the truth."""
    for comparison in summary.comparisons:
        truth = _TRUTHS[comparison.candidate.name]
        if _outcome(comparison, truth) == "not judged" and (asked := question_about(comparison)):
            yield replace(asked, thresholds=truth.near)


def _check_gap(plan: Plan, folder: Path, how: str) -> Iterator[Finding]:
    def measure() -> Run:
        fresh = replace(plan, seed=secrets.randbits(32))
        set_rule(fresh, budget=BUDGET_S if plan.targets == [NATIVE] else _GUEST_BUDGET_S)
        return _timed(fresh, folder, partial(more_rounds, ask=_open_questions))

    return _confirmed(measure, partial(judge_gap, how=how))


def _timed(plan: Plan, folder: Path, follow_up: FollowUp = next_trials) -> Run:
    run = carry_out(replace(plan, metric="time"), folder, follow_up)
    if skipped := [sample for sample in run.samples if sample.status == "skipped"]:
        raise Ended("not judged", f"a trial was skipped: {skipped[0].reason}")
    return run


def _confirmed(
    measure: Callable[[], Run], judge: Callable[[Run], list[Finding]]
) -> Iterator[Finding]:
    """One interval in twenty misses the truth, so a failure must repeat on fresh samples.

    Other programs or a quota can cut into the longer command alone, which is no fault of the lab.
    """
    run, again = measure(), None
    for place, finding in enumerate(judge(run)):
        load = run.manifest.get("load", {})
        if finding.outcome == "FAILED" and not is_busy(load):
            again = again or measure()
            second, load = judge(again)[place], again.manifest.get("load", {})
            outcome: Outcome = "FAILED" if second.outcome == "FAILED" else "not judged"
            finding = replace(finding, outcome=outcome, seen=f"{finding.seen}; then {second.seen}")
        if finding.outcome == "not judged" or (finding.outcome == "FAILED" and is_busy(load)):
            why = f"too noisy or too slow to decide ({describe_load(load)}); try it when idle"
            finding = replace(finding, outcome="not judged", seen=f"{finding.seen}; {why}")
        yield finding


def _three(loops: int, cell: Callable[[str, list[str]], Cell]) -> list[Cell]:
    counts = {"baseline": loops, "longer": round(loops * GAP), "equal": loops}
    return [cell(name, work(loops=count)) for name, count in counts.items()]


def _loops_to_hide_start(folder: Path) -> int:
    cells = [users_cell("start", work(), folder), own_cell("loop", work(loops=_TRIAL_LOOPS))]
    results = Summary(carry_out(plan_of(cells, rounds=3), folder)).results
    start_ns, loop_ns = (min(sample.ns for sample in result.ok) for result in results)
    return round(max(_LEAST_WORK_NS, _WORK_TO_START * start_ns) / loop_ns * _TRIAL_LOOPS)
