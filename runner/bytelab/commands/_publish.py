"""What every measuring command does around a run: name it, then render and show it."""

import os
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from bytelab.execute.workspace import guarded_folder
from bytelab.git import git
from bytelab.install import lab
from bytelab.terminal.console import show
from bytelab.terminal.profile_notice import profile_notice
from bytelab.terminal.regressions import print_regressions
from bytelab.terminal.uncounted import print_uncounted
from bytelab_analysis.cliffs.model import load_cliffs
from bytelab_analysis.decisions.regressions import guarded_comparisons
from bytelab_analysis.errors import InputError
from bytelab_analysis.report import render_report
from bytelab_analysis.report.brief import brief_account
from bytelab_analysis.rundir import MANIFEST, Run
from bytelab_analysis.summary import Summary


def default_run_path(label: str) -> Path:
    """A new name under results/: the checkout's when inside one, else the current folder's."""
    checkout = lab.checkout()
    results = checkout / "results" if checkout and checkout != Path.cwd() else Path("results")
    name = f"{datetime.now(UTC):%Y-%m-%d-%H%M%S}-{label}"
    candidates = (results / (f"{name}-{n}" if n > 1 else name) for n in count(1))
    return next(path for path in candidates if not path.exists())


def cached_run_path(label: str) -> Path:
    """A new name in the cache, for a gate's run, since results/ may be in the user's tree."""
    return lab.cache_dir() / "runs" / f"{default_run_path(label).name}-{os.getpid()}"


def with_resume_hint(path: Path, work: Callable[[], Run]) -> Run:
    """Whatever stops the work, the user learns that the finished samples are safe."""
    try:
        return work()
    except (KeyboardInterrupt, OSError):
        if (path / MANIFEST).exists():
            print(f"Finished samples are kept. To go on: bytelab resume {path}", file=sys.stderr)
        raise


def show_run(run: Run) -> int:
    """Prints the results and renders RUN/report. Returns the exit status."""
    if run.plan.kind == "bench-all":
        mark_for_nix(run.path)
    print()
    show(brief_account(run))
    if notice := profile_notice(run):
        print(notice)
    render_report([run], run.path / "report", temporary=guarded_folder)
    print(f"\nRun:    {run.path}\nReport: {run.path / 'report/index.html'}")
    if run.failed or ((cliffs := load_cliffs(run.path)) and cliffs.failed):
        return 1
    return regression_status(Summary(run)) if run.plan.fail_on_regression else 0


def regression_status(summary: Summary) -> int:
    """Judges each cell against its baseline; of several kernels, against the first."""
    asked = guarded_comparisons(summary)
    status = print_regressions(asked, summary.results)
    if uncounted := print_uncounted(summary, summary.results):
        return status or uncounted
    is_not_judged = status and asked and (summary.run.plan.budget_s or any(c.doubts for c in asked))
    if not is_not_judged and all(comparison.note for comparison in asked):
        why = "; ".join(dict.fromkeys(c.note for c in asked)) or "nothing has a baseline"
        raise InputError(f"--fail-on-regression could judge nothing: {why}")
    return status


def mark_for_nix(path: Path) -> None:
    """Tells git of a new run, since `nix build .#report` sees only the files that git knows."""
    checkout = lab.checkout()
    if not checkout or not path.resolve().is_relative_to(checkout.resolve() / "results"):
        return
    if git(checkout, "add", "--intent-to-add", "--", str(path.resolve())) is None:
        message = f"git could not mark the run; `nix build .#report` needs `git add -N {path}`."
    else:
        message = "Marked the run as intent-to-add in git, so that `nix build .#report` shows it."
    print(message, file=sys.stderr)
