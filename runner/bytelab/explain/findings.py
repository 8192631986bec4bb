"""Findings: how they are added up while the trace streams by, and which are worth showing."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from bytelab_analysis.units import format_number

MAX_SUBJECTS = 2000  # of one ledger; further ones are lumped together
_SUBJECTS_SHOWN = 2
_NOTABLE = 0.01  # of the worst subject's loss
_LEAST_LOSS_NS = 1_000_000
_LEAST_SHARE = 0.1  # of the command's own computing
_TRACING_USER_NS = 10_000  # an upper bound on the user time that tracing adds to one call


@dataclass(frozen=True)
class Finding:
    kind: str
    program: str
    evidence: str
    fix: str
    estimated_loss_ns: int | None  # None where the harm is not a matter of measurable time
    correctness: bool = False


@dataclass
class Tally:
    calls: int = 0
    bytes: int = 0
    loss_ns: float = 0

    def add(self, moved: int, loss_ns: float = 0, calls: int = 1) -> None:
        self.calls += calls
        self.bytes += moved
        self.loss_ns += loss_ns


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

    def findings(
        self,
        kind: str,
        describe: Callable[[str, Tally], str],
        fix: str,
        correctness: bool = False,
    ) -> Iterator[Finding]:
        """One a program, with its worst subjects as the evidence."""
        programs: dict[str, list[tuple[str, Tally]]] = defaultdict(list)
        for (program, subject), tally in self._tallies.items():
            programs[program].append((subject, tally))
        for program, entries in programs.items():
            entries.sort(key=lambda entry: (-entry[1].loss_ns, -entry[1].bytes))
            notable = [e for e in entries if e[1].loss_ns >= _NOTABLE * entries[0][1].loss_ns]
            parts = [describe(*entry) for entry in notable[:_SUBJECTS_SHOWN]]
            if more := len(notable) - len(parts):
                parts.append(f"and {more:,} more like these")
            loss = None if correctness else round(sum(tally.loss_ns for _, tally in entries))
            yield Finding(kind, program, "; ".join(parts) + ".", fix, loss, correctness)


def rank(findings: Iterable[Finding]) -> list[Finding]:
    """Risks to correctness first, then by the estimated loss."""
    return sorted(findings, key=lambda f: (not f.correctness, -(f.estimated_loss_ns or 0)))


def least_loss_ns(user_ns: int, calls: int) -> float:
    """A loss below this would drown in the rest of the command's work."""
    return max(_LEAST_LOSS_NS, _LEAST_SHARE * (user_ns - calls * _TRACING_USER_NS))


def amount(size: float) -> str:
    """`63.9 MiB`: for totals, which are seldom round."""
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size >= 1 << shift:
            return f"{format_number(size / (1 << shift))} {unit}"
    return f"{size:.0f} B"
