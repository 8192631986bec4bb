"""Puts a difference's timed samples, stacks and tallies together into its cause."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from bytelab_analysis.causes import functions, time_split
from bytelab_analysis.causes.advice import advice_on_names
from bytelab_analysis.causes.attribution import Attribution, attribute
from bytelab_analysis.causes.benchmarks import outside_toolchain, under_benchmark
from bytelab_analysis.causes.functions import FEWEST_SAMPLES, Side
from bytelab_analysis.causes.model import SHOWN, Cause, TimeSplit, Work
from bytelab_analysis.causes.tallies import Tally, changed_calls, changed_faults
from bytelab_analysis.model import BENCHMARK, CUT_SHORT
from bytelab_analysis.profiles import Profile
from bytelab_analysis.summary import Comparison, Result
from bytelab_analysis.units import GIB

_CPU_TIMES = ("user_ns", "system_ns", "cpu_ns_per_byte", "instructions", "cycles")
_OF_EVERYTHING = (
    "The functions are those of all the command's benchmarks together, so their times are rough. "
    "Have it run only the one that changed."
)


@dataclass
class Evidence:
    """What untimed runs showed of one side."""

    profiles: Sequence[Profile] = ()
    tallies: Sequence[Tally] = ()
    whole_runs: Sequence[TimeSplit] = ()  # for a side whose timed runs were all ended early
    notes: list[str] = field(default_factory=list)


def is_about_time(difference: Comparison) -> bool:
    """Whether a profile divides up what differs. It says nothing of memory, for one."""
    return difference.metric.is_speed or difference.metric.name in _CPU_TIMES


def has_own_process(result: Result) -> bool:
    """Whether a process's totals are this result's alone, and are for a known amount of work."""
    cell = result.planned
    return bool(cell and result.params == cell.params and not cell.score)


def unit_of_work(result: Result) -> Work:
    if result.planned and result.planned.timer == "wall":
        return "run"
    if result.moves_bytes:
        return "GiB"
    return "operation" if result.scale or any(sample.ops for sample in result.ok) else "run"


def work_done(per: Work, moved: int, operations: int) -> float:
    return {"run": 1, "GiB": moved / GIB, "operation": operations}[per] or 1


def timed_splits(result: Result) -> dict[int, TimeSplit]:
    """Returns where the time of each round's run went."""
    per = unit_of_work(result)
    return {
        s.round: time_split.split_of_run(
            s.ns, s.metrics["user_ns"], s.metrics["system_ns"], work_done(per, s.bytes, s.ops)
        )
        for s in result.ok
        if has_own_process(result) and {"user_ns", "system_ns"} <= s.metrics.keys()
    }


def _pairs(difference: Comparison) -> time_split.Pairs:
    before, after = timed_splits(difference.baseline), timed_splits(difference.candidate)
    return [(before[n], after[n]) for n in before if n in after]


def find_cause(difference: Comparison, before: Evidence, after: Evidence) -> Cause:
    baseline, candidate = difference.baseline, difference.candidate
    cause = Cause(
        candidate.experiment,
        candidate.name,
        candidate.target,
        baseline.name,
        baseline.target,
        difference.ratio.median,
        difference.metric.name,
        unit_of_work(candidate),
        notes=list(dict.fromkeys([*before.notes, *after.notes])),
    )
    if is_about_time(difference):
        runs = [[*timed_splits(baseline).values()] or [*before.whole_runs]]
        runs.append([*timed_splits(candidate).values()] or [*after.whole_runs])
        if not difference.stalls:
            runs = [time_split.without_slowest(side) for side in runs]
        if all(runs):
            old, new = map(time_split.mean_split, runs)
            moved = time_split.moved_parts(runs[0], runs[1], _pairs(difference))
            cause = replace(cause, before=old, after=new, moved=moved)
        if before.profiles or after.profiles:
            cause = _with_functions(cause, difference, (before, after), runs)
    if before.tallies and after.tallies:
        cause = _with_counts(cause, difference, before.tallies, after.tallies)
    return cause


def _time(result: Result) -> float:
    """Returns the nanoseconds that a unit of work typically took."""
    per = unit_of_work(result)
    return statistics.median(
        float(s.facts.get(CUT_SHORT, s.ns)) / work_done(per, s.bytes, s.ops) for s in result.ok
    )


def _with_counts(
    cause: Cause, difference: Comparison, before: Sequence[Tally], after: Sequence[Tally]
) -> Cause:
    old, new = _time(difference.baseline), _time(difference.candidate)
    gap_ns = (new - old) * after[0].work if is_about_time(difference) else 0
    calls, notes = changed_calls(before, after, gap_ns, new / old), cause.notes
    if calls is None and all(tally.calls for tally in (*before, *after)):
        notes = [*notes, "There were too many system calls to count them all."]
    return replace(cause, calls=calls, faults=changed_faults(before, after, gap_ns), notes=notes)


def _with_functions(
    cause: Cause,
    difference: Comparison,
    evidence: Sequence[Evidence],
    runs: Sequence[Sequence[TimeSplit]],
) -> Cause:
    results = (difference.baseline, difference.candidate)
    stacks, notes = _stacks(results, evidence)
    if max(side.samples for side in stacks) < FEWEST_SAMPLES:
        return cause
    same_shares = False
    user_only = any(profile.user_only for side in evidence for profile in side.profiles)
    if cause.before and cause.after:

        def cpu_time(run: TimeSplit) -> float:
            return run.user if user_only else time_split.cpu_time(run)

        cpu_times = [time_split.mean_and_error(side, cpu_time) for side in runs]
        change, error = time_split.paired_change(_pairs(difference), cpu_time)
        if change and error < cpu_times[1][1] and not difference.stalls:
            cpu_times = [(cpu_times[0][0], 0), (cpu_times[0][0] + change, error)]
        old, new = (
            Side(own, *cpu, split.user)
            for own, cpu, split in zip(stacks, cpu_times, (cause.before, cause.after), strict=True)
        )
        elapsed = cause.after.elapsed - cause.before.elapsed
        gap = elapsed if difference.metric.is_speed else new.cost - old.cost
        changes = functions.changes_in_cost(old, new, gap)
    elif all(side.total for side in stacks):
        old, new = (Side(own, _time(result)) for own, result in zip(stacks, results, strict=True))
        if not (changes := functions.changes_in_share(old, new, new.cost - old.cost)):
            changes, same_shares = functions.hottest(old, new), True
        if not user_only:
            cause = replace(cause, kernel_shares=(stacks[0].kernel_share, stacks[1].kernel_share))
    else:
        return cause
    if not any((change.after < change.before) == (cause.ratio > 1) for change in changes):
        changes = []  # what moved only against the difference is no cause of it
    notes = [*cause.notes, *notes, *advice_on_names(changes[:SHOWN], stacks)]
    return replace(cause, functions=changes, profiled=True, same_shares=same_shares, notes=notes)


def _stacks(
    results: Sequence[Result], evidence: Sequence[Evidence]
) -> tuple[list[Attribution], list[str]]:
    """Returns each side's stacks, and a note if they hold more than the difference is about."""
    if all(map(has_own_process, results)):
        return [attribute(side.profiles) for side in evidence], []
    if all(BENCHMARK in result.params for result in results):
        own = [
            attribute(side.profiles, under_benchmark(str(result.params[BENCHMARK])))
            for side, result in zip(evidence, results, strict=True)
        ]
        if min(side.samples for side in own) >= FEWEST_SAMPLES:
            return own, []
    whole = [attribute(side.profiles, outside_toolchain) for side in evidence]
    if all(map(_is_alone, results)):
        return whole, []
    return whole, [_OF_EVERYTHING]


def _is_alone(result: Result) -> bool:
    """Whether its command measures nothing else."""
    filtered = result.planned and result.planned.score and result.planned.score.only
    return not filtered and all(sample.of == 1 for sample in result.ok)
