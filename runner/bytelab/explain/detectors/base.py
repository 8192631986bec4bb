"""What every detector is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from bytelab.explain.account import Account
from bytelab.explain.activity import Process, Transfer, Watched
from bytelab.explain.events import Stall
from bytelab.explain.findings import Lead


class Detector(ABC):
    """It gets each thread's watched calls in order, but one thread's may lag behind another's."""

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
    def leads(self) -> Iterator[Lead]: ...
