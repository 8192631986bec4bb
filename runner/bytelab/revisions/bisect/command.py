"""What `bytelab bisect` and `bytelab resume` do: measure the ends, search, and show the result."""

import contextlib
import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from bytelab.execute.workspace import open_workspace
from bytelab.experiments import catalogue, narrow
from bytelab.experiments.expand import Definition
from bytelab.git import git
from bytelab.host.placement import Placer
from bytelab.revisions.bisect import request as notes
from bytelab.revisions.bisect.breakage_search import find_breakage
from bytelab.revisions.bisect.commit_targets import HostBuilds, KernelBuilds, Maker
from bytelab.revisions.bisect.comparisons import CommitRange
from bytelab.revisions.bisect.conclusion import (
    after_breakage,
    after_search,
    of_the_ends,
    print_bisection,
)
from bytelab.revisions.bisect.journal import default_folder, open_journal
from bytelab.revisions.bisect.measuring import CellBench, Runs
from bytelab.revisions.bisect.request import Request, recall
from bytelab.revisions.bisect.slowdown_search import Search
from bytelab.revisions.builds.builder import Builder
from bytelab.revisions.git.clone import Clone
from bytelab.revisions.git.repository import Repository, Revision
from bytelab.revisions.judge import judge, next_trials
from bytelab.revisions.kernels import KernelBuilder, choose_accel
from bytelab.revisions.planning import labs_experiments, users_experiments
from bytelab_analysis.errors import InputError
from bytelab_analysis.files.text import printable
from bytelab_analysis.model import CUT_SHORT, digest
from bytelab_analysis.report import render_report
from bytelab_analysis.results.metrics import stored_metric
from bytelab_analysis.revisions.bisection import BISECT, Bisection
from bytelab_analysis.revisions.gate import NOT_COMPARED, CellOutcome
from bytelab_analysis.rundir import Run
from bytelab_analysis.summary import Summary


def bisect_and_show(request: Request, out: Path | None, as_json: bool = False) -> int:
    """Runs a bisection to its end, shows the result, and returns the exit status."""
    Placer.for_this_process(request.settings.cpus)  # refuses a CPU that cannot be had
    run, bisection = run_bisection(request, out)
    render_report([run], run.path / "report")
    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
        print_bisection(bisection, run)
        print(f"Run:       {run.path}\nReport:    {run.path / 'report/index.html'}")
    if as_json:
        print((run.path / BISECT).read_text(encoding="utf-8"), end="")
    return int(bisection.outcome == "undecided")


def resume_bisection(folder: Path) -> int:
    if not (note := recall(folder)):
        raise InputError(
            f"{folder} is a bisection that was not started here; to go on, run its "
            "`bytelab bisect` command again with this --out"
        )
    folder = folder.absolute()
    os.chdir(note.cwd)
    return bisect_and_show(note.request, folder)


def run_bisection(request: Request, out: Path | None) -> tuple[Run, Bisection]:
    repository = request.repository()
    request = _resolved(request, repository)
    with contextlib.ExitStack() as stack:
        space = stack.enter_context(open_workspace())
        clone = Clone(repository, space.path / "clone", os.environ | space.guard.mark)
        request, maker, definitions = stack.enter_context(_prepared(request, repository))
        # More time, another seed or other CPUs leave it the same question.
        asked = (
            request.good,
            request.bad,
            request.build,
            request.kernel,
            definitions,
            request.faster,
        )
        settings = request.settings
        question = digest(ascii((asked, settings.margin, settings.metric, settings.accel)))
        folder = out or default_folder(question)
        journal = stack.enter_context(open_journal(folder, question))
        notes.remember(folder, request)
        try:
            runs = Runs(maker, journal, settings)
            evidence, bisection = _find(request, repository, clone, runs, definitions)
        except (KeyboardInterrupt, OSError):
            hint = f"bytelab resume {shlex.quote(str(folder))}"
            print(f"Finished steps are kept. To go on: {hint}", file=sys.stderr)
            raise
        run = journal.conclude(evidence, bisection)
    notes.forget(folder)
    return run, bisection


def _resolved(request: Request, repository: Repository) -> Request:
    good, bad = (repository.revision(name).commit for name in (request.good, request.bad))
    if good == bad:
        raise InputError(f"{request.good} and {request.bad} are the same commit")
    if git(repository.root, "merge-base", "--is-ancestor", bad, good) is not None:
        raise InputError(f"{request.bad} comes before {request.good}; give the older commit first")
    if git(repository.root, "merge-base", good, bad) is None:
        remedy = "; this clone is shallow: `git fetch --unshallow`" if repository.is_shallow else ""
        raise InputError(f"{request.good} and {request.bad} have no history in common{remedy}")
    return replace(request, good=good, bad=bad)


@contextlib.contextmanager
def _prepared(
    request: Request, repository: Repository
) -> Iterator[tuple[Request, Maker, list[Definition]]]:
    """Yields the request with its accel chosen, what builds commits, and the experiments.

    The ends' trees stay cached meanwhile.
    """
    only, where = request.only, request.where
    if request.kernel:
        kernels = KernelBuilder(repository, request.kernel)
        definitions = narrow.where(catalogue.resolve(only), where)
        settings = choose_accel(request.settings, lambda: kernels.build(Revision(request.good)))
        yield replace(request, settings=settings), KernelBuilds(kernels), definitions
        return
    own = None if request.build is None else users_experiments(only, where, repository.root)
    request.settings.require_counters(own or [])
    builder = Builder(repository, request.build)
    with builder.open(Revision(request.good)) as good, builder.open(Revision(request.bad)) as bad:
        definitions = own or labs_experiments(only, where, [good, bad])
        yield request, HostBuilds(builder), definitions


def _find(
    request: Request,
    repository: Repository,
    clone: Clone,
    runs: Runs,
    definitions: Sequence[Definition],
) -> tuple[Path, Bisection]:
    """Measures the ends and searches. Returns the run that is the evidence, and what it shows."""
    # A gain is a loss on the way back, so its ends change places.
    ends = [request.bad, request.good] if request.faster else [request.good, request.bad]
    plan = runs.plan(definitions, ends)
    plan.fail_on_regression = True
    run = runs.run("ends", plan, ends, next_trials)
    summary, margin = Summary(run), run.plan.margin
    cells = judge(summary)
    if request.faster:  # a cell that runs only at the later end has no speed to compare with
        cells = [replace(c, outcome="not compared") if c.outcome == "failed" else c for c in cells]
    cells = runs.rule_out_layout(definitions, ends, summary, cells)
    cell = _worst(cells, margin)
    bisection = of_the_ends(request, summary, cell, cells)
    if not _differs(cell, margin):
        return run.path, bisection
    print(printable(f"The ends differ; following {cell.label}."), file=sys.stderr)
    bench = CellBench(runs, repository, definitions, cell, request.profile, request.faster)
    loss = _loss_beyond_medians(summary, cell)
    if loss or not cell.ratio:
        # A commit is bad from a third of the way on, so that an earlier, lesser loss is not blamed.
        limit, failed = max(loss ** (1 / 3) - 1, margin), cell.outcome == "failed"
        found = find_breakage(clone, bench, (request.good, request.bad), limit, failed)
        bisection = replace(bisection, steps=bench.steps, outcome="undecided")
        if isinstance(found, str):
            return run.path, replace(bisection, notes=[*bisection.notes, found])
        return found.path, after_breakage(request, repository, bisection, found)
    ratio, metric = cell.over_layouts or cell.ratio, stored_metric(cell.metric)
    whole = CommitRange(request.good, request.bad, ratio, metric, request.faster)
    search = Search(clone, bench, whole, margin)
    bisection = replace(bisection, outcome=search.run(), steps=bench.steps)
    bisection = after_search(request, repository, bisection, search)
    if search.confirmed:
        return search.confirmed[0].readings.path, bisection
    if search.breakage:
        return search.breakage.path, after_breakage(request, repository, bisection, search.breakage)
    return run.path, bisection


def _loss_beyond_medians(summary: Summary, cell: CellOutcome) -> float:
    """Returns how many times as slow the bad end is, if its median ratio does not say; else 0."""
    for found in summary.comparisons:
        if (found.candidate.experiment, found.candidate.name) == (cell.experiment, cell.cell):
            if found.stalls and found.stalls.of_candidate and found.stalls.confirmed:
                return found.stalls.mean_ratio
            if CUT_SHORT in found.candidate.facts or not cell.ratio:
                return 1 / found.ratio.median
    return 0


def _differs(cell: CellOutcome, margin: float) -> bool:
    """Whether the ends differ enough to search.

    A certain loss that only seems beyond the margin will do, as fresh samples check the result.
    """
    if cell.outcome == "unconfirmed" and (ratio := cell.over_layouts or cell.ratio) and ratio.high:
        return ratio.median * (1 + margin) < 1 and ratio.high * (1 + margin / 2) < 1
    return cell.outcome in ("failed", "slower")


def _worst(cells: Sequence[CellOutcome], margin: float) -> CellOutcome:
    def rank(cell: CellOutcome) -> tuple[bool, bool, float]:
        differs, is_open = _differs(cell, margin), cell.outcome in ("doubted", "unconfirmed")
        return not differs, not differs and not is_open, cell.ratio.median if cell.ratio else 0

    compared = [cell for cell in cells if cell.outcome not in NOT_COMPARED]
    if not (compared := compared or [cell for cell in cells if cell.outcome == "not exercised"]):
        raise InputError(f"no cell ran at both ends: {cells[0].label}: {cells[0].reason}")
    return min(compared, key=rank)
