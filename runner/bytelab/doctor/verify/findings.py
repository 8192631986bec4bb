"""How a check ends."""

from dataclasses import dataclass
from typing import Literal

Outcome = Literal["passed", "FAILED", "not judged", "not checked"]


@dataclass(frozen=True)
class Finding:
    subject: str
    outcome: Outcome
    seen: str  # of one that was not checked: the reason, and the remedy
    expected: str = ""


@dataclass
class Ended(Exception):
    """A check cannot go on."""

    outcome: Outcome
    reason: str


def judged(subject: str, right: object, seen: str, expected: str) -> Finding:
    return Finding(subject, "passed" if right else "FAILED", seen, expected)
