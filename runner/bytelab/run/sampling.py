"""Decides how long a run goes on: more rounds for what is open, and none for what is settled.

The choice rests only on samples that are already taken, and the sequential rule holds under any
such choice. So this module can cost a verdict, but cannot bias one.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from bytelab.plan import ROUNDS, confirmation_trials, further_trials, set_rounds
from bytelab_analysis.claims.judge import open_claims
from bytelab_analysis.decisions.questions import Question, open_comparisons, question_about
from bytelab_analysis.decisions.regressions import guarded_comparisons, is_gross, standing
from bytelab_analysis.errors import InputError
from bytelab_analysis.model import Plan, Sample, Tier, Trial
from bytelab_analysis.results.costs import Slot, budget_left, typical_costs
from bytelab_analysis.rundir import Run
from bytelab_analysis.stats import COUNTED_MARGIN, MARGIN, Rule
from bytelab_analysis.summary import Summary
from bytelab_analysis.transports import open_decisions

Ask = Callable[[Summary], Iterable[Question]]

_COUNTED_ROUNDS = 3  # starting phases
_MEASURE_BUDGET_S = 20.0
_BUDGET_S_PER_CELL = 1.5
_MOST_BUDGET_S: dict[Tier, float] = {"quick": 50, "default": 280, "full": 1200}
_MOST_RUN_BUDGET_S = 140.0
_WAVES = 8  # a small wave has room only for the best offers
_HEADLINE_ROUNDS = 16  # bench-all's figures are quoted, and 8 rounds give only their range
_MOST_GROSS_ROUNDS = 200  # a gross slowdown needs about 15, and gross stalls about 100
_SUITE_ROUNDS = 30
_HOPE = 1  # standard errors: a median that seems to sit on a threshold may be well clear of it


def set_rule(
    plan: Plan,
    rounds: int | None = None,
    margin: float | None = None,
    budget: float | None = None,
    default_budget: float | None = None,
) -> None:
    """Applies --rounds, --margin and --budget, and schedules the first rounds afresh.

    The plan's kind, tier and accel must be set. A budget that the user gave is kept to, so it
    promises one round only. A default one yields to the rounds that an interval needs.
    """
    counted = plan.counted
    if budget and rounds:
        raise InputError("--rounds is a fixed count, and --budget a limit on time; give only one")
    if budget and counted:
        raise InputError("counts have no noise for --budget to outlast; use --rounds")
    plan.margin = (COUNTED_MARGIN if counted else MARGIN) if margin is None else margin
    if rounds or counted:
        plan.budget_s = 0
        set_rounds(plan, rounds or _COUNTED_ROUNDS)
    else:
        plan.budget_s = budget or default_budget or _default_budget(plan)
        set_rounds(plan, 1 if budget else ROUNDS[plan.tier])


def _default_budget(plan: Plan) -> float:
    if plan.kind == "measure":
        return _MEASURE_BUDGET_S
    most = _MOST_BUDGET_S[plan.tier] if plan.kind == "bench-all" else _MOST_RUN_BUDGET_S
    wanted = max(_MEASURE_BUDGET_S, _BUDGET_S_PER_CELL * len(plan.cells))
    return min(wanted, most) * len(plan.targets)


def open_questions(summary: Summary) -> Iterator[Question]:
    yield from open_comparisons(summary)
    yield from open_claims(summary)
    yield from open_decisions(summary)
    if summary.run.plan.fail_on_regression:
        yield from open_regressions(summary)


def open_regressions(summary: Summary) -> Iterator[Question]:
    """Is it beyond the margin on the slow side? Whether it is also faster is worth no time."""
    for comparison in guarded_comparisons(summary):
        if standing(comparison) in ("suspect", "open") and (question := question_about(comparison)):
            yield replace(question, thresholds=[min(question.thresholds)])


def next_trials(plan: Plan, samples: list[Sample]) -> list[Trial]:
    """The usual follow-up: the finalists of searches, and then whatever is open."""
    trials = confirmation_trials(plan, samples) or more_rounds(plan, samples)
    return trials or (gross_rounds(plan, samples) if plan.fail_on_regression else [])


def summary_so_far(plan: Plan, samples: list[Sample]) -> Summary:
    """Judges a run that is still going on, from its samples alone."""
    return Summary(Run(Path(), {}, plan, samples))


def gross_rounds(plan: Plan, samples: list[Sample]) -> list[Trial]:
    """Once the budget is spent: one more round of whatever seems grossly slower."""
    if not plan.budget_s:
        return []
    costs, slots = _repeatable(plan, samples), set[Slot]()
    for comparison in guarded_comparisons(summary_so_far(plan, samples)):
        hopeful = is_gross(comparison) and comparison.ratio.n < _MOST_GROSS_ROUNDS
        if (
            hopeful
            and (question := question_about(comparison))
            and _slots(question) <= costs.keys()
        ):
            slots |= _slots(question)
    return further_trials(plan, dict.fromkeys(slots, 1))


def more_rounds(plan: Plan, samples: list[Sample], ask: Ask = open_questions) -> list[Trial]:
    """The next wave of trials. It is empty once nothing is open or the budget is spent."""
    left_s = budget_left(plan, samples)
    if left_s <= 0:
        return _suite_round(plan, samples, ask)
    costs = _repeatable(plan, samples)
    wave = _first_interval(plan, costs, left_s)
    if not wave:
        questions = ask(summary_so_far(plan, samples))
        wave = _most_promising(questions, costs, left_s, max(left_s / _WAVES, plan.budget_s / 25))
    return further_trials(plan, wave) or _suite_round(plan, samples, ask)


def suite_rounds(plan: Plan) -> int:
    """The rounds that a suite of scores may have beyond a default budget; 0 for any other plan.

    Such a budget goes by the plan's cells, but a suite's many benchmarks make each round long, and
    share the error rate, so that their intervals need more rounds.
    """
    has_default_budget = plan.budget_s and plan.rounds > 1
    is_suite = plan.joint and any(cell.score for cell in plan.cells)
    return _SUITE_ROUNDS if has_default_budget and is_suite else 0


def _suite_round(plan: Plan, samples: list[Sample], ask: Ask) -> list[Trial]:
    """One more round of the suites that are open, unless a slowdown has decided the run."""
    if not (most := suite_rounds(plan)):
        return []
    summary = summary_so_far(plan, samples)
    if any(standing(comparison) == "slower" for comparison in guarded_comparisons(summary)):
        return []
    scored, costs = {cell.id for cell in plan.cells if cell.score}, _repeatable(plan, samples)
    had = Counter((trial.cell, trial.target) for trial in plan.trials)
    asked = (slots for slots in map(_slots, ask(summary)) if slots <= costs.keys())
    wanted = {slot for slots in asked for slot in slots if slot[0] in scored and had[slot] < most}
    return further_trials(plan, dict.fromkeys(wanted, 1))


def _repeatable(plan: Plan, samples: list[Sample]) -> dict[Slot, float]:
    """The cost of each slot that is worth another trial.

    Such a slot has results, has never failed, and is not out of its environment's reach.
    """
    slot_of = {trial.id: (trial.cell, trial.target) for trial in plan.trials if not trial.screen}
    statuses: dict[Slot | None, set[str]] = defaultdict(set)
    for sample in samples:
        unaffected = sample.footprint and sample.footprint.unaffected
        statuses[slot_of.get(sample.trial)].add("unaffected" if unaffected else sample.status)
    return {
        slot: cost
        for slot, cost in typical_costs(plan, samples).items()
        if statuses[slot] - {"skipped"} == {"ok"}
    }


def _first_interval(plan: Plan, costs: Mapping[Slot, float], left_s: float) -> dict[Slot, int]:
    """Whole rounds, as far as they can be paid for, until every cell's own median has one.

    Their number at most doubles, since the first trials say little of what the next will cost.
    """
    had = Counter((trial.cell, trial.target) for trial in plan.trials if not trial.screen)
    fewest, quoted = Rule("sequential").fewest, _quoted_cells(plan)
    due = {slot: (_HEADLINE_ROUNDS if slot[0] in quoted else fewest) - had[slot] for slot in costs}
    short = {slot: min(lack, had[slot]) for slot, lack in due.items() if lack > 0}
    affordable = short and int(left_s / sum(costs[slot] for slot in short))
    return {slot: min(lack, affordable) for slot, lack in short.items()} if affordable else {}


def _quoted_cells(plan: Plan) -> set[str]:
    if plan.kind != "bench-all" or plan.tier == "quick":
        return set()
    headlines = {each.name for each in plan.experiments if each.headline}
    return {cell.id for cell in plan.cells if cell.experiment in headlines and not cell.reference}


def _most_promising(
    questions: Iterable[Question], costs: Mapping[Slot, float], left_s: float, wave_s: float
) -> dict[Slot, int]:
    """Rounds by slot, for the questions that promise the most answers for each second."""
    sharing: dict[frozenset[Slot], list[Question]] = defaultdict(list)
    for question in questions:
        slots = _slots(question)
        if slots and slots <= costs.keys():
            sharing[slots].append(question)
    # With one set of trials to choose, a look costs less than the rounds that it saves.
    finer = 2 if len(sharing) == 1 else 1
    offers = [(*each, slots) for slots, group in sharing.items() for each in _offers(group, finer)]
    offers.sort(key=lambda offer: -offer[0] / math.fsum(costs[slot] for slot in offer[2]))

    wave: Counter[Slot] = Counter()
    spent = 0.0
    for _, wanted, slots in offers:
        for rounds in range(wanted, 0, -1) if spent < wave_s else ():
            extra = math.fsum(costs[slot] * max(rounds - wave[slot], 0) for slot in slots)
            if spent + extra <= left_s:
                wave |= Counter(dict.fromkeys(slots, rounds))
                spent += extra
                break
    return wave


def _slots(question: Question) -> frozenset[Slot]:
    return frozenset((r.planned.id, r.target) for r in question.results if r.planned)


def _offers(questions: list[Question], finer: int) -> Iterator[tuple[float, int]]:
    """For questions that the same trials serve: the worth of a round, for each number of them.

    A step is a share of the rounds so far: few looks are needed, and little is overshot.
    """
    needs = sorted((question.rounds_left(_HOPE), question.weight) for question in questions)
    had = max(len(question.ratios) for question in questions)
    least, most = had / 8 / finer, max(had / 2 / finer, 4)
    for total, (need, _) in zip(accumulate(weight for _, weight in needs), needs, strict=True):
        yield total / need, math.ceil(min(max(need, least), most))
