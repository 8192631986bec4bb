"""Tells whether a change took effect, by tracing the command with it and without it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from bytelab.explain.accounting.account import Account, Accounts
from bytelab.explain.detectors.registry import make_detectors
from bytelab.explain.findings import Lead
from bytelab.explain.machine import Machine
from bytelab.explain.observer import Observer
from bytelab.explain.tracing.inherited import Inherited
from bytelab.explain.tracing.tracer import Tracer
from bytelab.run.session import open_session
from bytelab.symbols.interpreters import interpreter

LIBRARY = "explain-fixes.so"
_QUIETLY = 'exec timeout -s KILL "$@" </dev/null 2>/dev/null'
_GONE = "it did not arise when the command was run again, with its output on /dev/null"


@dataclass(frozen=True)
class Sighting:
    """One kind of finding in one traced run."""

    leads: dict[str, Lead]  # by program
    accounts: Accounts


@dataclass(frozen=True)
class Effect:
    """What a change did to one program's finding."""

    left: float  # the share of its calls, faults or stalls that still happen
    why_left: str = ""


def sight(kind: str, command: Sequence[str], machine: Machine, timeout_s: float) -> Sighting | None:
    """Traces the command as it is timed, with no output. Returns None if it failed."""
    accounts = Accounts(machine.costs["fault"])
    detector = make_detectors(machine, accounts)[kind]
    observer = Observer([detector], accounts, Inherited([]))
    with open_session(), open(os.devnull, "wb") as null:
        tracer = Tracer(["/bin/sh", "-c", _QUIETLY, "sh", str(timeout_s), *command], null.fileno())
        for event in tracer.events():
            observer.see(event)
    if tracer.interrupted:
        raise KeyboardInterrupt
    leads = {lead.program: lead for lead in detector.leads()}
    return Sighting(leads, accounts) if observer.status == 0 else None


def effect_on(program: str, without: Sighting, changed: Sighting, preloaded: bool) -> Effect:
    if not (before := without.leads.get(program)):
        return Effect(1, _GONE)
    if not (after := changed.leads.get(program)):
        return Effect(0)
    causes = (_obstacle(account, preloaded) for account in changed.accounts.of(program))
    cause = next(filter(None, causes), f"{program} bypasses or overrides it")
    seen = after.evidence.removesuffix(".")
    why = f"the change did not take effect, as {cause}. Even with it, {seen}"
    return Effect(after.calls / before.calls, why)


def _obstacle(account: Account, preloaded: bool) -> str:
    mapped = {os.path.basename(mapping.path) for mapping in account.mappings}
    if os.path.isfile(account.executable) and not interpreter(account.executable):
        return f"{account.program} is linked statically, and loads no library" if preloaded else ""
    if not mapped or (LIBRARY if preloaded else "libc.so.6") in mapped:
        return ""
    lack = "did not load the library in LD_PRELOAD" if preloaded else "does not use glibc"
    return f"{account.program} {lack}"
