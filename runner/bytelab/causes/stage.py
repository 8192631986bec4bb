"""Adds the causes of its differences to a run."""

import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import cast

from bytelab.causes.counting import take_tallies
from bytelab.causes.stacks import Key, add_stacks
from bytelab.execute.processes.failures import NoResult
from bytelab.perf.budget import Job
from bytelab.privacy import scrub
from bytelab.restrictions.refusals import of_ptrace
from bytelab.run.target import SharesHost, Target
from bytelab_analysis.causes import finding
from bytelab_analysis.causes.finding import Evidence
from bytelab_analysis.causes.model import Cause, write_causes
from bytelab_analysis.causes.time_split import split_of_run
from bytelab_analysis.decisions.quality import is_busy
from bytelab_analysis.files.text import printable
from bytelab_analysis.model import CUT_SHORT
from bytelab_analysis.rundir import Run
from bytelab_analysis.summary import Comparison, Result

_MOST_DIFFERENCES = 5
_MOST_S = 30  # for one run of every side; the first difference is looked into whatever it takes


def add_causes(run: Run, targets: Sequence[Target], differences: Sequence[Comparison]) -> None:
    """Writes RUN/causes.json for the first few differences that were measured on the host.

    The verdicts are known by now, so whatever goes wrong here is only a warning.
    """
    hosts = {t.name: cast(SharesHost, t) for t in targets if run.plan.kind_of(t.name).shares_host}
    try:
        if chosen := _affordable([d for d in differences if _can_run_again(d, hosts)]):
            write_causes(run, _find_causes(run, hosts, chosen))
    except Exception as error:
        why = printable(scrub(f"{type(error).__name__}: {error}"))
        print(f"warning: the causes of the differences were not found: {why}", file=sys.stderr)


def _sides(difference: Comparison) -> tuple[Result, Result]:
    return difference.baseline, difference.candidate


def _key(result: Result) -> Key:
    return result.experiment, result.planned.name if result.planned else "", result.target


def _can_run_again(difference: Comparison, hosts: Mapping[str, SharesHost]) -> bool:
    """Two points of one sweep share a process, so nothing would tell them apart."""
    sides = _sides(difference)
    if not all(side.planned and side.target in hosts for side in sides):
        return False
    can_tell = finding.is_about_time(difference) or all(map(finding.has_own_process, sides))
    return can_tell and _key(sides[0]) != _key(sides[1])


def _run_s(result: Result) -> float:
    return max(result.cost_s, float(result.facts.get(CUT_SHORT, 0)) / 1e9)


def _affordable(differences: Sequence[Comparison]) -> list[Comparison]:
    chosen: list[Comparison] = []
    costs: dict[Key, float] = {}
    for difference in differences:
        more = costs | {_key(side): _run_s(side) for side in _sides(difference)}
        if len(chosen) < _MOST_DIFFERENCES and (
            not chosen or more == costs or sum(more.values()) <= _MOST_S
        ):
            chosen.append(difference)
            costs = more
    return chosen


def _find_causes(
    run: Run, hosts: Mapping[str, SharesHost], differences: Sequence[Comparison]
) -> list[Cause]:
    results = {_key(side): side for difference in differences for side in _sides(difference)}
    jobs = {
        key: (hosts[result.target].executor, hosts[result.target].as_run(result.planned))
        for key, result in results.items()
        if result.planned
    }
    evidence = {key: Evidence() for key in results}
    timed = [_key(side) for d in differences if finding.is_about_time(d) for side in _sides(d)]
    scratch = next(iter(hosts.values())).executor.scratch
    with tempfile.TemporaryDirectory(prefix="causes-", dir=scratch) as folder:
        add_stacks(run, {key: jobs[key] for key in timed}, evidence, Path(folder))
        for key, result in results.items():
            if finding.has_own_process(result):
                _add_totals(result, jobs[key], evidence[key])
        causes = [
            finding.find_cause(d, *(evidence[_key(side)] for side in _sides(d)))
            for d in differences
        ]
    for cause in causes:
        if "waiting" in cause.moved and is_busy(run.manifest.get("load", {})):
            cause.notes.append("The machine was busy, so some of the waiting may be for a CPU.")
    return causes


def _add_totals(result: Result, job: Job, evidence: Evidence) -> None:
    executor, cell = job
    try:
        evidence.tallies = take_tallies(*job, finding.unit_of_work(result), _run_s(result))
        if not evidence.tallies[0].calls:
            evidence.notes.append(f"No system calls, as ptrace is refused ({of_ptrace()}).")
        if CUT_SHORT in result.facts and not finding.timed_splits(result):
            whole = executor.execute(executor.command_launch(cell))
            evidence.whole_runs = [split_of_run(whole.wall_ns, whole.user_ns, whole.system_ns)]
    except NoResult as problem:
        evidence.notes.append(executor.scrub(f"No system calls or page faults: {problem}."))
