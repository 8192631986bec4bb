"""What every detector is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Set
from typing import ClassVar

from bytelab.explain.accounting.account import Account, Accounts
from bytelab.explain.accounting.activity import Process, Transfer, Watched
from bytelab.explain.findings import Change, Lead, Ledger
from bytelab.explain.machine import Machine
from bytelab.explain.tracing.events import Stall


class Detector(ABC):
    """A detector finds one kind of fault, and says how to fix it and how to prove the fix.

    It gets each thread's watched calls in order, but one thread's may lag behind another's.
    """

    kind: ClassVar[str]
    fixes: ClassVar[Mapping[str, str]] = {}  # by language; if there is any, there is one for C
    limits: ClassVar[Mapping[str, str]] = {}  # notes on what it misses, by what the trace met
    delays_other_stages: ClassVar[bool] = False  # so it matters outside the bottleneck too

    def __init__(self, machine: Machine, accounts: Accounts) -> None:
        self._machine = machine
        self._accounts = accounts
        self._ledger = Ledger()

    def called(self, watched: Watched) -> None:
        """Any call has returned."""
        return

    def transferred(self, transfer: Transfer) -> None:
        """The last call moved bytes."""
        return

    def stalled(self, process: Process, stall: Stall) -> None:
        """A send has been kept back."""
        return

    def ended(self, process: Process, account: Account) -> None:
        """A process has made its last call."""
        return

    @abstractmethod
    def leads(self) -> Iterator[Lead]:
        """Yields what was found, once the command has ended."""

    def fix(self, lead: Lead, language: str) -> str:
        """Where the language is not known, or has no way of its own, the fix is given as for C."""
        if not self.fixes:
            return lead.advice
        language = language if language in self.fixes else "C"
        where = {"dd": "For dd", "shell": "In a shell"}.get(language, f"In {language}")
        return f"{lead.advice} {where}: {self.fixes[language]}."

    def change(self, met: Set[str]) -> Change | str:
        """Returns the change that `--prove` tries for the fix, or the reason why there is none.

        `met` is what the trace saw the command do.
        """
        return "no change from outside stands for this fix"
