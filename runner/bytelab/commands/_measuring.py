"""Runs an experiment made of command lines, and shows what came of it."""

import contextlib
import re
import sys
from collections.abc import Sequence

from bytelab.commands._publish import default_run_path, show_run, with_resume_hint
from bytelab.commands._request import Request
from bytelab.driver import start_run
from bytelab.execute.counters.required import require_counters
from bytelab.install import lab
from bytelab.measure.cells import EXPERIMENT, MeasureSettings, define
from bytelab.run.session import Session
from bytelab.run.target import Target
from bytelab.targets.factory import open_targets
from bytelab_analysis.errors import InputError
from bytelab_analysis.export import export_run
from bytelab_analysis.model import Plan
from bytelab_analysis.results.metrics import metric_named
from bytelab_analysis.summary import Summary
from bytelab_analysis.throttled import THROTTLED, lost_to_quota
from bytelab_analysis.wording.figures import shown_metric

# As a command's last stage, with its output left alone, and not asked to be quiet anyway.
_GREP = re.compile(
    r"(?:^|[|;&])\s*(?:\w+=\S*\s+)*(?:\S*/)?[efz]?grep\s(?:'[^']*'|\"[^\"]*\"|[^|;&>'\"])*$"
)
_QUIET = re.compile(r"\s(-[a-zA-Z]*q|--quiet|--silent)")


def compare_commands(
    commands: Sequence[str],
    settings: MeasureSettings,
    request: Request,
    as_json: bool = False,
    fail_on_regression: bool = False,
    metric: str | None = None,
) -> int:
    """Measures the commands, shows the run, and returns the exit status."""
    metric = metric_named(metric).name if metric else ""
    require_counters([metric])
    lab.provide_named(commands)  # a program that is missing would get its command a shell
    definition = define(commands, settings)
    plan = request.plan([definition], kind="measure")
    if fail_on_regression and len(definition.cells) * len(plan.targets) < 2:
        raise InputError("--fail-on-regression needs a second command to compare with the first")
    plan.fail_on_regression, plan.metric = fail_on_regression, metric
    path = request.out or default_run_path(EXPERIMENT)
    sessions: list[Session] = []

    def targets(plan: Plan, session: Session) -> Sequence[Target]:
        sessions.append(session)
        _warn_of_grep(commands, settings)
        return open_targets(plan, session)

    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
        run = with_resume_hint(path, lambda: start_run(plan, path, targets))
    if as_json:
        export_run(run, "json", sys.stdout)
    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
        status = show_run(run)
    # A command that was asked for and could not be measured is a failure here, even if skipped.
    # The odd trial that a CPU quota held back is not, as the others stand for it.
    lost = [sample for sample in run.samples if sample.status != "ok"]
    unmeasured = any(THROTTLED not in sample.facts for sample in lost) or (
        lost and any(lost_to_quota(result.samples) for result in Summary(run).results)
    )
    if unmeasured or sessions[0].executor.preparations.failed_cleanups:
        return 1
    return status or (_require_metric(Summary(run)) if metric else 0)


def _require_metric(summary: Summary) -> int:
    """Returns the exit status of a run that was asked for a metric, which a command may lack."""
    lacking = [r for r in summary.results if not r.values(shown_metric(r, summary.metric(r)))]
    for result in lacking:
        print(f"'{result.name}' gave no {summary.metric(result).label}", file=sys.stderr)
    return 1 if lacking else 0


def _warn_of_grep(commands: Sequence[str], settings: MeasureSettings) -> None:
    """Warns that grep may skip its work. The warm-up notices that only if it skips milliseconds."""
    greps = (match[0] for command in commands if (match := _GREP.search(command)))
    if settings.stdout == "null" and not settings.into and any(not _QUIET.search(g) for g in greps):
        print(
            "note: GNU grep stops at the first match when its output is /dev/null, so it may be "
            "skipping its work; add --output pipe",
            file=sys.stderr,
        )
