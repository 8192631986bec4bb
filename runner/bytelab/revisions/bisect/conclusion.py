"""Puts together what a maintainer needs to know of a bisection, and prints it."""

import math
from collections.abc import Sequence
from dataclasses import replace

from bytelab.revisions.bisect.breakage_search import Breakage
from bytelab.revisions.bisect.comparisons import upright
from bytelab.revisions.bisect.request import Request
from bytelab.revisions.bisect.slowdown_search import Search
from bytelab.revisions.git.repository import Repository
from bytelab.revisions.luck.verdict import why_one_layout
from bytelab.terminal.console import show
from bytelab_analysis.causes import load_causes
from bytelab_analysis.decisions.quality import is_busy, load_sentences
from bytelab_analysis.profiles import Profiles
from bytelab_analysis.report.sections.causes import cause_blocks
from bytelab_analysis.report.sections.revisions import bisection_blocks
from bytelab_analysis.report.shares import changed_functions
from bytelab_analysis.results.doubts import BLIND
from bytelab_analysis.revisions.bisection import Bisection, Outcome, Slowdown, short
from bytelab_analysis.revisions.gate import CellOutcome
from bytelab_analysis.revisions.machine import machine_in_words
from bytelab_analysis.rundir import Run, load_run
from bytelab_analysis.summary import Summary
from bytelab_analysis.wording.premises import premise_notes
from bytelab_analysis.wording.words import listed

_MAX_FILES = 200
# What a profile divides up. It says nothing of memory, for one.
_PROFILED = (
    *("speed", "user_ns", "system_ns", "cpu_ns_per_byte", "instructions", "cycles"),
    *("kernel_instructions_per_byte", "all_instructions_per_byte"),
)


def of_the_ends(
    request: Request, summary: Summary, cell: CellOutcome, cells: Sequence[CellOutcome]
) -> Bisection:
    """What is known before any search. `cell` is the one that lost most."""
    run, notes = summary.run, premise_notes(summary)
    worse, better = ("better", "worse") if request.faster else ("worse", "better")
    if others := [c.label for c in cells if c.outcome in ("failed", "slower") and c is not cell]:
        notes.append(f"Also {worse}, and not followed: {listed(others)}. Choose one with --where.")
    if missed := [c for c in cells if c.outcome == "not compared"]:
        notes.append(f"Not compared: {listed([c.label for c in missed])}: {missed[0].reason}")
    if one_sided := [c.label for c in cells if c.outcome in ("new", "gone")]:
        notes.append(f"At one end only: {listed(one_sided)}.")
    if lucky := [c.label for c in cells if c.outcome == "layout" and c is not cell]:
        notes.append(f"{worse.capitalize()} only by the luck of their layout: {listed(lucky)}.")
    if doubted := [c for c in cells if c.outcome == "doubted"]:
        notes.append(f"Not judged: {listed([c.label for c in doubted])}: {doubted[0].reason}.")
    if any(BLIND in c.doubts for c in doubted):
        notes.append("Counts cannot judge that; --accel kvm times it.")
    if cell.outcome == "not exercised":
        notes.append("No cell ran code that differs between the ends; choose others with --only.")
    elif idle := [c.label for c in cells if c.outcome == "not exercised"]:
        notes.append(f"No code that differs between the ends ran in {listed(idle)}.")
    if cell.outcome == "unconfirmed":
        side = ", for the good end" if request.faster else ""
        notes.append(f"The ends are not known to differ beyond the margin{side}: {cell.reason}.")
    elif cell.outcome in ("passed", "cleared") and cell.ratio and (cell.ratio.high or 1) < 1:
        notes.append(
            f"The bad end is {worse} by less than the margin; a smaller --margin follows that."
        )
    if opposite := [c.label for c in cells if c.outcome == "faster"]:
        remedy = "Leave out --faster" if request.faster else "Add --faster"
        notes.append(f"The bad end is {better} in {listed(opposite)}. {remedy} to find the commit.")
    outcome: Outcome = "no gain" if request.faster else "no slowdown"
    if cell.outcome == "layout":
        outcome = "layout"
    is_open = cell.outcome in ("unconfirmed", "not exercised") or any(c.unsafe for c in cells)
    return Bisection(
        outcome="undecided" if is_open else outcome,
        culprit=None,
        good=request.good,
        bad=request.bad,
        experiment=cell.experiment,
        cell=cell.cell,
        metric=cell.metric,
        margin=run.plan.margin,
        ends=cell.ratio and upright(cell.ratio, request.faster),
        ends_over_layouts=cell.over_layouts and upright(cell.over_layouts, request.faster),
        faster=request.faster,
        ends_reason=cell.reason if cell.outcome in ("failed", "slower") else "",
        notes=notes,
        machine=machine_in_words(run),
        reproduce=request.gate_command(
            short(request.good), short(request.bad), request.settings.margin
        ),
    )


def after_search(
    request: Request, repository: Repository, bisection: Bisection, search: Search
) -> Bisection:
    slowdowns = [
        Slowdown(
            found.range.after,
            repository.subject(found.range.after),
            found.range.before,
            found.range.gain,
            found.bracket.suspects if len(found.bracket.suspects) > 1 else [],
            repository.changed_files(found.range.before, found.range.after)[:_MAX_FILES],
        )
        for found in search.confirmed
    ]
    bisection = replace(bisection, slowdowns=slowdowns, notes=bisection.notes + search.notes)
    if not slowdowns:
        return bisection
    top, run = search.confirmed[0], load_run(search.confirmed[0].readings.path)
    culprit, margin = top.range, request.settings.margin
    if culprit.loss < 1.5 * math.log1p(bisection.margin):  # or the gate could hardly confirm it
        margin = math.expm1(culprit.loss / 2)
    functions = changed_functions(run, culprit.gain.median) if bisection.metric in _PROFILED else []
    if not (functions or load_causes(run)) and request.profile and bisection.metric in _PROFILED:
        bisection.notes.append(_why_no_functions(run))
    if gap := why_one_layout(run, run.plan.cells[0].id):
        bisection.notes.append(f"For this commit, layout was not ruled out: {gap}.")
    if is_busy(load := run.manifest.get("load", {})) and not run.plan.counted:
        bisection.notes.extend(load_sentences(load))
    reproduce = request.gate_command(short(culprit.before), short(culprit.after), margin)
    bisection = replace(bisection, functions=functions, reproduce=reproduce)
    if bisection.outcome != "found":
        return bisection
    return replace(bisection, culprit=culprit.after, parent=culprit.before, ratio=culprit.gain)


def after_breakage(
    request: Request, repository: Repository, bisection: Bisection, breakage: Breakage
) -> Bisection:
    parent, commit = breakage.bracket.before, breakage.bracket.commit
    suspects = breakage.bracket.suspects if breakage.bracket.suspects[1:] else []
    files, subject = (
        repository.changed_files(parent, commit)[:_MAX_FILES],
        repository.subject(commit),
    )
    slowdown = Slowdown(commit, subject, parent, breakage.ratio, suspects, files, breakage.reason)
    reproduce = request.gate_command(short(parent), short(commit), request.settings.margin)
    bisection = replace(bisection, slowdowns=[slowdown], reproduce=reproduce)
    if suspects:
        return replace(bisection, outcome="hidden")
    return replace(bisection, outcome="found", culprit=commit, parent=parent, ratio=breakage.ratio)


def _why_no_functions(run: Run) -> str:
    profiles = Profiles(run)
    if missing := profiles.missing():
        return f"No profile: {next(iter(missing))}"
    hottest = [
        f"{name} ({share:.0%} of {profile.program})"
        for profile in profiles.all
        if profile.target == run.plan.targets[1]
        for name, share in profile.stacks.top_functions(1)
    ]
    return f"No function's share moved by more than sampling explains. Hottest: {listed(hottest)}."


def print_bisection(bisection: Bisection, run: Run) -> None:
    print(f"\n{bisection.headline}")
    show([*bisection_blocks(bisection, run), *cause_blocks(run)])
    print(f"\nMachine:   {bisection.machine}")
