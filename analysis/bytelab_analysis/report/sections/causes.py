"""The likely cause of each confirmed difference, for the terminal, the summary and the report."""

from collections.abc import Iterator, Sequence

from bytelab_analysis.causes.attribution import KERNEL, is_system_library
from bytelab_analysis.causes.model import (
    SHOWN,
    Cause,
    CountChange,
    FunctionChange,
    Part,
    TimeSplit,
    load_causes,
)
from bytelab_analysis.causes.time_split import cpu_time, cpus_busy
from bytelab_analysis.document.blocks import Block, Fold, Items, Section, Text
from bytelab_analysis.model import BENCHMARK, Plan
from bytelab_analysis.report.subjects import Subject
from bytelab_analysis.results.metrics import stored_metric
from bytelab_analysis.revisions.bisection import load_bisection
from bytelab_analysis.revisions.gate import cell_label, load_gate
from bytelab_analysis.rundir import Run
from bytelab_analysis.units import format_number, format_time

_PER = {"run": "a run", "operation": "an operation", "GiB": "a GiB"}
_IN_A_SUMMARY = 2  # of a cause's functions, and of its calls


def cause_blocks(run: Run) -> list[Block]:
    """Returns a few lines for each cause, and then each remedy once."""
    causes = shown_causes(run)
    blocks: list[Block] = [
        Section(
            "",
            f"{_title(cause, run.plan)}:",
            [Items([f"  {line}" for line in _lines(cause, SHOWN)])],
        )
        for cause in causes
    ]
    notes = [f"note: {note}" for note in _notes(causes)]
    return [*blocks, Section("", "", [Items(notes)])] if notes else blocks


def cause_sentences(run: Run) -> tuple[list[str], list[str]]:
    """Returns one line for each cause, and the notes."""
    causes = shown_causes(run)
    lines = [
        f"{_title(cause, run.plan)}: {'; '.join(_lines(cause, _IN_A_SUMMARY))}." for cause in causes
    ]
    return lines, _notes(causes)


def causes_section(subjects: Sequence[Subject]) -> Section:
    blocks: list[Block] = []
    for subject in subjects:
        causes, own = shown_causes(subject.run), list[Block]()
        for cause in causes:
            own += [Text(f"{_title(cause, subject.run.plan)}:"), Items([*_lines(cause, None)])]
        own += [Text(note, "note") for note in _notes(causes)]
        blocks += [Fold(subject.label, own, True)] if own and subject.label else own
    return Section("causes", "Likely causes", blocks)


def shown_causes(run: Run) -> list[Cause]:
    """A slowdown that was only code layout needs no other cause. A bisection follows one cell."""
    causes = load_causes(run)
    if causes and (gate := load_gate(run)):
        luck = {(cell.experiment, cell.cell) for cell in gate.cells if cell.outcome == "layout"}
        return [cause for cause in causes if (cause.experiment, cause.cell) not in luck]
    if causes and (found := load_bisection(run)):
        return [c for c in causes if (c.experiment, c.cell) == (found.experiment, found.cell)]
    return causes


def _notes(causes: Sequence[Cause]) -> list[str]:
    return list(dict.fromkeys(note for cause in causes for note in cause.notes))


def _title(cause: Cause, plan: Plan) -> str:
    metric, gained = stored_metric(cause.metric), cause.ratio > 1
    verdict = "faster" if gained else "slower"
    if not metric.is_speed:
        verdict = f"{'better' if gained else 'worse'} in {metric.label}"
    where = f" in {cause.target}" if plan.environment_of(cause.target) else ""
    if cause.target != cause.baseline_target:
        if where:
            return f"Why '{cause.cell}' is {verdict}{where} than in {cause.baseline_target}"
        return f"Why {cell_label(cause.experiment, cause.cell)} got {verdict}"
    point = "".join(cause.cell.partition(f",{BENCHMARK}=")[1:])
    return (
        f"Why '{cause.cell}' is {verdict} than '{cause.baseline_cell.removesuffix(point)}'{where}"
    )


def _lines(cause: Cause, most: int | None) -> list[str]:
    lines = [*_time_lines(cause), *_function_lines(cause, most), *_count_lines(cause, most)]
    return lines or ["no cause could be seen"]


def _time_lines(cause: Cause) -> Iterator[str]:
    if cause.kernel_shares:
        was, now = cause.kernel_shares
        yield f"CPU time in user code: {1 - was:.0%} to {1 - now:.0%}, and the rest in the kernel"
    if not (cause.before and cause.after):
        return
    for part in cause.moved:
        yield _part(part, cause.before, cause.after, _PER[cause.per])
    if not cause.moved:
        yield "user code, the kernel and waiting: none moved beyond noise by itself"


def _part(part: Part, before: TimeSplit, after: TimeSplit, per: str) -> str:
    if part == "parallelism":
        return f"CPUs kept busy: {cpus_busy(before):.1f} to {cpus_busy(after):.1f}"
    if part == "cpu":
        return f"CPU time: {_time(cpu_time(before))} to {_time(cpu_time(after))} {per}"
    where = {"user": "in user code", "kernel": "in the kernel", "waiting": "waiting"}[part]
    was, now = getattr(before, part), getattr(after, part)
    return f"time {where}: {_time(was)} to {_time(now)} {per}"


def _time(ns: float) -> str:
    return format_time(ns) if ns else "0"


def _function_lines(cause: Cause, most: int | None) -> Iterator[str]:
    if cause.same_shares:
        yield "no function's share moved, so all changed alike or the change is in waiting"
        if cause.functions:
            yield f"hottest on both sides: {'; '.join(map(_place, cause.functions[:most]))}"
        return
    for function in cause.functions[:most]:
        sign = "+" if function.after > function.before else "-"
        change = f"{sign}{format_time(abs(function.after - function.before))}"
        costs = f"{_time(function.before)} to {_time(function.after)}"
        yield f"{change} in {_place(function)} ({costs})"
    if cause.profiled and not cause.functions:
        yield "no function stands out as the cause"


def _place(function: FunctionChange) -> str:
    place = function.name
    if is_system_library(function.program) and function.program != place:
        place = f"{function.program.partition('.so')[0]}'s {place}"
    elif function.program == KERNEL and " " not in place:
        place = f"the kernel's {place}"
    return f"{place}, under {function.caller}" if function.caller else place


def _count_lines(cause: Cause, most: int | None) -> Iterator[str]:
    per = _PER[cause.per]
    if cause.calls:
        calls = ", ".join(f"{call.name} {_counts(call)}" for call in cause.calls[:most])
        yield f"system calls {per}: {calls}"
    if cause.faults:
        yield f"page faults {per}: {_counts(cause.faults)}"
    if cause.calls == []:
        yield f"no notable change in system calls{'' if cause.faults else ' or page faults'}"


def _counts(change: CountChange) -> str:
    def spelt(count: float, other: float) -> str:
        figure = f"{count:,.0f}" if count >= 10 or count == int(count) else format_number(count)
        return f"over {figure}" if change.at_least and count > other else figure

    return f"{spelt(change.before, change.after)} to {spelt(change.after, change.before)}"
