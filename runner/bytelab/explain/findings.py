"""Findings: how they are added up while the trace streams by, and which are worth showing."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from bytelab.explain.accounting.activity import Site, Watched
from bytelab_analysis.units import format_number

MAX_SUBJECTS = 2000  # of one ledger; further ones are lumped together
_SUBJECTS_SHOWN = 2
_NOTABLE = 0.01  # of the worst subject's loss


@dataclass(frozen=True)
class Change:
    """A change to a command's environment that stands for a fix to its source."""

    title: str
    env: dict[str, str]  # BYTELAB_FIX_* is read by tools/tracer/fixes.c
    preloaded: bool = True  # whether it needs that library, and so a dynamically linked program


@dataclass(frozen=True)
class Proof:
    """What came of trying a fix from outside."""

    outcome: Literal["confirmed", "did not help", "inconclusive", "not tried"]
    detail: str
    change: str = ""
    measured_gain_ns: int | None = None
    ratio: float | None = None  # the speed with the change over that without
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Finding:
    kind: str
    program: str
    evidence: str
    fix: str
    estimated_loss_ns: int | None  # None where the harm is not a matter of measurable time
    correctness: bool = False
    call_site: str | None = None
    proof: Proof | None = None


@dataclass(frozen=True)
class Lead:
    """A finding whose site and fix are yet to be looked up, which is done only if it is shown."""

    kind: str
    program: str
    evidence: str
    loss_ns: int | None
    site: Site | None
    advice: str = ""  # what holds in any language
    correctness: bool = False
    nearby: Site | None = None  # stands in where the site is within a runtime's scheduler
    calls: float = 0  # how often it happened


@dataclass
class Tally:
    calls: float = 0
    bytes: float = 0
    loss_ns: float = 0
    site: Site | None = None
    nearby: Site | None = None
    sampled: bool = False  # some of its calls were not watched

    @property
    def count(self) -> str:
        """The number of calls is written as `511`, or as `about 29,000` if it was sampled."""
        if not self.sampled:
            return f"{self.calls:,.0f}"
        return f"about {float(f'{self.calls:.2g}'):,.0f}"

    def add(self, watched: Watched, moved: int, loss_ns: float = 0, calls: int = 1) -> None:
        """`moved` and `calls` are of the one call, and `loss_ns` of all that it stands for."""
        self.calls += calls * watched.weight
        self.bytes += moved * watched.weight
        self.loss_ns += loss_ns
        self.sampled |= watched.weight > 1
        self.site = (watched.site if calls else None) or self.site


class Ledger:
    """Tallies by program and subject, in bounded memory."""

    def __init__(self) -> None:
        self._tallies: dict[tuple[str, str], Tally] = defaultdict(Tally)

    def at(self, program: str, subject: str) -> Tally:
        key = program, subject
        if key not in self._tallies and len(self._tallies) >= MAX_SUBJECTS:
            crowded = len(self._tallies) >= 2 * MAX_SUBJECTS
            key = "other programs" if crowded else program, "calls on further files"
        return self._tallies[key]

    def leads(
        self,
        kind: str,
        describe: Callable[[str, Tally], str],
        advice: str = "",
        correctness: bool = False,
        least_calls: int = 0,
    ) -> Iterator[Lead]:
        """Yields one lead for each program, with its worst subjects as the evidence."""
        programs: dict[str, list[tuple[str, Tally]]] = defaultdict(list)
        for (program, subject), tally in self._tallies.items():
            programs[program].append((subject, tally))
        for program, entries in programs.items():
            if sum(tally.calls for _, tally in entries) < least_calls:
                continue
            entries.sort(key=lambda entry: (-entry[1].loss_ns, -entry[1].bytes))
            notable = [e for e in entries if e[1].loss_ns >= _NOTABLE * entries[0][1].loss_ns]
            parts = [describe(*entry) for entry in notable[:_SUBJECTS_SHOWN]]
            if more := len(notable) - len(parts):
                parts.append(f"and {more:,} more like these")
            loss = None if correctness else round(sum(tally.loss_ns for _, tally in entries))
            site = next((tally.site for _, tally in notable if tally.site), None)
            evidence, nearby = "; ".join(parts) + ".", notable[0][1].nearby
            calls = sum(tally.calls for _, tally in entries)
            yield Lead(kind, program, evidence, loss, site, advice, correctness, nearby, calls)


def rank(leads: Iterable[Lead]) -> list[Lead]:
    """Puts risks to correctness first, and the other leads by their estimated loss."""
    return sorted(leads, key=lambda lead: (not lead.correctness, -(lead.loss_ns or 0)))


def amount(size: float) -> str:
    """Writes a total of bytes, which is seldom round, as `63.9 MiB`."""
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size >= 1 << shift:
            return f"{format_number(size / (1 << shift))} {unit}"
    return f"{size:.0f} B"
