"""What `bisect` and `resume` share: run a bisection to its end, and show the result."""

import contextlib
import os
import sys
from pathlib import Path

from bytelab.host.placement import Placer
from bytelab.revisions.bisect.conclusion import print_bisection
from bytelab.revisions.bisect.request import Request, recall
from bytelab.revisions.bisect.running import run_bisection
from bytelab_analysis.errors import InputError
from bytelab_analysis.report import render_report
from bytelab_analysis.revisions.bisection import BISECT


def bisect_and_show(request: Request, out: Path | None, as_json: bool = False) -> int:
    """Runs a bisection to its end, shows the result, and returns the exit status."""
    Placer.for_this_process(request.settings.cpus)  # refuses a CPU that cannot be had
    run, bisection = run_bisection(request, out)
    render_report([run], run.path / "report")
    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
        print_bisection(bisection)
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
