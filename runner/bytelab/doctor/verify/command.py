"""Runs the checks one by one, and prints a text that is fit to paste into a bug report."""

import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import get_args

from rich.live import Live
from rich.text import Text

from bytelab.doctor.verify import counters, guests, observing, placements, timing
from bytelab.doctor.verify.circumstances import circumstances, doctors_rows
from bytelab.doctor.verify.findings import Ended, Finding, Outcome
from bytelab.doctor.verify.isolation import LOG, isolated
from bytelab.install import lab
from bytelab.kernels.catalogue import find_kernel
from bytelab.privacy import scrub
from bytelab.run.session import Session, open_session
from bytelab.terminal.console import console
from bytelab_analysis.files.text import printable

_PATIENCE_S = 180
_GUEST_PATIENCE_S = 900  # the lab gives up on a silent guest before this, and keeps its console
_INDENT = max(map(len, get_args(Outcome))) + 2


@dataclass(frozen=True)
class Step:
    name: str
    work: Callable[[Path], Iterable[Finding | str]]  # a text is printed as it is
    patience_s: float = _PATIENCE_S


def verify_machine(kernel: str | None) -> int:
    """Returns the exit status."""
    lab.bin_dir()  # any building is done before the machine is claimed, and has no time limit
    if kernel:
        find_kernel(kernel)
    return run_steps(
        [
            Step("describing the machine", lambda _: circumstances()),
            Step("doctor", lambda _: doctors_rows()),
            Step("clock", timing.check_clock),
            Step("whole commands", timing.check_commands),
            Step("turns", timing.check_turns),
            Step("counters", counters.check_counters),
            Step("placements", placements.check_placements),
            Step("watching", observing.check_watching),
            Step("profile", observing.check_profile),
            Step("KVM guest", partial(guests.check_kvm, named=kernel), _GUEST_PATIENCE_S),
            Step("counted guest", partial(guests.check_counting, named=kernel), _GUEST_PATIENCE_S),
        ]
    )


def run_steps(steps: Sequence[Step]) -> int:
    tally: Counter[Outcome] = Counter()
    with open_session() as session:
        for number, step in enumerate(steps, 1):
            folder = session.scratch / step.name.replace(" ", "-")
            folder.mkdir()
            results = _attempt(step, folder, session, f"[{number}/{len(steps)}] {step.name}")
            outcomes = [each.outcome for each in results if isinstance(each, Finding)]
            lines = [line for each in results for line in _lines(each)]
            if "FAILED" in outcomes:
                lines.append(f"{'':{_INDENT}}evidence: {_keep(folder)}")
            for line in lines:
                print(printable(line), flush=True)
            tally.update(outcomes)
    print("\n" + ", ".join(f"{tally[outcome]} {outcome}" for outcome in get_args(Outcome)) + ".")
    return 1 if tally["FAILED"] else 0


def _attempt(step: Step, folder: Path, session: Session, title: str) -> list[Finding | str]:
    """On a terminal, one line shows the step and what its run is doing."""
    results: list[Finding | str] = []
    out, began = console(stderr=True), time.monotonic()
    live = Live(console=out, auto_refresh=False, transient=True)

    def show(doing: str) -> None:
        if out.is_terminal:
            line = printable(scrub(f"{title}, {time.monotonic() - began:.0f} s  {doing}"))
            live.update(Text(line, no_wrap=True, overflow="ellipsis"))
            live.start()
            live.refresh()

    try:
        show("")
        for result in isolated(
            partial(step.work, folder), folder, session.guard, step.patience_s, show
        ):
            results.append(result)
    except Ended as ended:
        results.append(Finding(step.name, ended.outcome, ended.reason.replace(f"{folder}/", "")))
    finally:
        live.stop()
    return results


def _lines(result: Finding | str) -> Iterator[str]:
    if isinstance(result, str):
        yield from scrub(result).split("\n")
        return
    subject, expected, seen = map(scrub, (result.subject, result.expected, result.seen))
    head = f"{result.outcome:{_INDENT}}{subject}"
    if not expected:
        yield f"{head}: {seen}"
        return
    yield head
    yield f"{'':{_INDENT}}expected: {expected}"
    yield f"{'':{_INDENT}}seen:     {seen}"


def _keep(folder: Path) -> str:
    """Takes a step's runs and log out of the scratch folder, and says where they are."""
    try:
        log = folder / LOG
        log.write_text(scrub(log.read_text(errors="replace")))
        kept = tempfile.mkdtemp(prefix=f"bytelab-verify-{folder.name}-")
        shutil.copytree(folder, kept, dirs_exist_ok=True)
    except OSError as error:
        return scrub(f"it could not be kept: {error}")
    return scrub(kept)
