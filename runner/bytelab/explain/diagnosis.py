"""From a command to the account of its time, and the findings that explain the largest shares."""

import signal
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from bytelab.execute.throttling import Held
from bytelab.explain import sites
from bytelab.explain.accounting.account import Account, Accounts, ProcessTime
from bytelab.explain.detectors.base import Detector
from bytelab.explain.detectors.registry import make_detectors
from bytelab.explain.findings import Finding, Lead, rank
from bytelab.explain.machine import Machine, load_machine
from bytelab.explain.observer import Observer
from bytelab.explain.tracing.inherited import Inherited
from bytelab.explain.tracing.tracer import Tracer
from bytelab.restrictions import cgroups
from bytelab.run.session import open_session

INTERRUPTED = 128 + signal.SIGINT
_LEAST_LOSS_NS = 1_000_000
_SHORT_ACCOUNT_NS = 200_000_000
_LEAST_SHARE = 0.1  # of the time of the program, or of a busier one that runs beside it
_COMPUTING = 0.6  # the share of its time from which a program is simply computing
_SITES_NAMED = 24  # of the worst findings; each frame of a site may take a run of addr2line
_LIMITS = {
    "io_uring": "The command uses io_uring, which hides what it reads and writes: the account has "
    "its time in io_uring_enter, but no finding can cover it, nor the kernel's workers.",
    "aio": "The command uses AIO, which hides what it reads and writes from the findings.",
}
_RELEASES = {
    "outlived": "it outlived the command, and was left running",
    "privileged": "it runs a program that gains privileges, which tracing would deny it",
    "ptrace": "the command traces it itself",
    "hidden": "it is undumpable or has changed its user, so its calls cannot be seen",
    "foreign": "it is a 32-bit program",
}


@dataclass(frozen=True)
class Diagnosis:
    findings: list[Finding]
    minor_findings: int  # left out as too small to matter
    notes: list[str]  # what the findings may have missed
    exit_status: int | None  # the command's; None if it was never started
    interrupted: bool
    calls: int
    bytes_read: int
    bytes_written: int
    machine_measured: str
    watched_calls: int
    wall_ns: int  # without what tracing added
    unexplained_ns: int  # by the findings, or by waiting for a CPU
    bottleneck: str | None
    computing: str | None  # the program that sets the pace, if it mostly runs its own code
    processes: list[ProcessTime]  # the one that sets the pace first


def diagnose(
    command: Sequence[str],
    stdout: int,
    refresh: bool,
    minor: bool,
    prove: bool = False,
    handed_over: Sequence[int] = (),
) -> Diagnosis:
    """An interruption is passed on to the command, which is judged once it has ended."""
    inherited = Inherited(handed_over)
    with open_session() as session:  # tracing would spoil another lab's timings
        tracer = Tracer(command, stdout, handed_over)
        machine = load_machine(session.executor, refresh)
        accounts = Accounts(machine.costs["fault"])
        detectors = make_detectors(machine, accounts)
        observer = Observer(detectors.values(), accounts, inherited)
        with (held := Held()).watching():
            for event in tracer.events():
                observer.see(event)

    found = (lead for detector in detectors.values() for lead in detector.leads())
    leads = rank(_bounded(lead, accounts, machine) for lead in found)
    bottleneck = accounts.bottleneck()
    shown = [
        lead
        for lead in leads
        if minor or _matters(lead, detectors[lead.kind], accounts, bottleneck)
    ]
    findings = [
        _finding(lead, detectors[lead.kind], accounts, n < _SITES_NAMED)
        for n, lead in enumerate(shown)
    ]
    if prove:
        from bytelab.explain.proving.proof import Traced, with_proofs  # slow to import

        status = None if tracer.interrupted else observer.status
        met = observer.met | set(observer.released)
        traced = Traced(command, status, accounts.wall_ns, met, observer.files_written, machine)
        changes = {f.kind: detectors[f.kind].change(met) for f in findings}
        findings = with_proofs(findings, changes, traced)

    ordered = sorted(accounts.all, key=lambda a: (a is not bottleneck, -a.times.own_ns))
    explained_ns = sum(finding.estimated_loss_ns or 0 for finding in findings)
    explained_ns += sum(account.times["waiting", "cpu"] for account in ordered[:1])
    computing = [a.program for a in ordered[:1] if _is_computing(a, findings)]
    notes = tracer.notes + _notes(machine, detectors.values(), observer, tracer.interrupted)
    if held.matters:
        notes.append(
            f"The command was throttled by {cgroups.describe_quota()}, which counts as waiting "
            f"for a CPU; {cgroups.quota_remedy()}."
        )
    return Diagnosis(
        findings=findings,
        minor_findings=len(leads) - len(shown),
        notes=notes,
        exit_status=observer.status,
        interrupted=tracer.interrupted,
        calls=round(observer.calls),
        bytes_read=observer.moved["read"],
        bytes_written=observer.moved["write"],
        machine_measured=machine.measured,
        watched_calls=observer.watched_calls,
        wall_ns=accounts.wall_ns,
        unexplained_ns=max(0, accounts.wall_ns - explained_ns),
        bottleneck=bottleneck.program if bottleneck else None,
        computing=next(iter(computing), None),
        processes=[
            a.shown(sites.hottest(a.mappings, a.spots) if computing and a is ordered[0] else {})
            for a in ordered
        ],
    )


def _bounded(lead: Lead, accounts: Accounts, machine: Machine) -> Lead:
    """No loss exceeds the time spent. A short account is rougher than a quiet machine's costs."""
    spent_ns = sum(a.wall_ns - a.times["waiting", "cpu"] for a in accounts.of(lead.program))
    if spent_ns < _SHORT_ACCOUNT_NS and not machine.busy:
        return lead
    return replace(lead, loss_ns=lead.loss_ns and min(lead.loss_ns, spent_ns))


def _matters(
    lead: Lead, detector: Detector, accounts: Accounts, bottleneck: Account | None
) -> bool:
    """A loss matters unless other work drowns it, as gzip's does a small pipe in front of it."""
    own_ns = sum(account.times.own_ns for account in accounts.of(lead.program))
    beside_ns = [account.times.own_ns for account in accounts.beside(lead.program)]
    # A program's processes may run side by side, and their times then overlap.
    busiest_ns = min(max([own_ns, *beside_ns]), accounts.wall_ns)
    least_ns = max(_LEAST_LOSS_NS, _LEAST_SHARE * busiest_ns)
    if lead.loss_ns is None:
        return True
    if bottleneck and bottleneck.program != lead.program and not detector.delays_other_stages:
        # Mending another stage spares the bottleneck some time in the kernel, and no more.
        fixed_ns = bottleneck.times.own_ns - bottleneck.times.of("kernel")
        ours = accounts.of(lead.program)
        if all(a.streams and a.overlaps(bottleneck) and a.times.own_ns < fixed_ns for a in ours):
            return False
    return lead.loss_ns >= least_ns


def _finding(lead: Lead, detector: Detector, accounts: Accounts, with_site: bool) -> Finding:
    executable = next((account.executable for account in accounts.of(lead.program)), "")
    fix = detector.fix(lead, sites.language_of(executable))
    site = sites.call_site(lead.site) or sites.call_site(lead.nearby) if with_site else None
    return Finding(
        lead.kind, lead.program, lead.evidence, fix, lead.loss_ns, lead.correctness, site
    )


def _is_computing(account: Account, findings: list[Finding]) -> bool:
    losses = (f.estimated_loss_ns or 0 for f in findings if f.program == account.program)
    running_ns = account.wall_ns - account.times["waiting", "cpu"]
    mostly = account.times.of("user") >= _COMPUTING * running_ns > _LEAST_LOSS_NS
    return mostly and bool(account.spots) and sum(losses) < (1 - _COMPUTING) * running_ns


def _notes(
    machine: Machine, detectors: Collection[Detector], observer: Observer, interrupted: bool
) -> list[str]:
    notes = [
        f"Cliffs of {skip.operation} are unknown: {skip.reason}. --refresh tries again."
        for skip in machine.unprobed
    ]
    if machine.busy:
        notes.append(
            f"The machine was busy while its costs were measured ({machine.busy}). They are rough, "
            "and were not kept; on a busy machine, only --refresh looks for cliffs."
        )
    for limits in (_LIMITS, *(detector.limits for detector in detectors)):
        notes += [note for limit, note in limits.items() if limit in observer.met]
    notes += [
        f"{program} was not followed to its end: {_RELEASES[reason]}."
        for reason, program in observer.released.items()
    ]
    if interrupted:
        notes.append("Interrupted: this covers what the command did until it ended.")
    elif not observer.started:
        notes.append("The command could not be started, so nothing was judged.")
    elif status := observer.status:
        notes.append(f"The command failed with status {status}: its work may be incomplete.")
    return notes
