"""What every detector is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from bytelab.explain.activity import Process, Transfer
from bytelab.explain.findings import Finding
from bytelab.explain.parser import Call


class Detector(ABC):
    """The program is held while a hook runs, so /proc still describes the moment of the call."""

    def entered(self, call: Call, process: Process) -> None:
        """A call has begun."""
        return

    def transferred(self, transfer: Transfer) -> None:
        """A call has returned, and moved bytes."""
        return

    def returned(self, call: Call, process: Process) -> None:
        """Any other call has returned."""
        return

    @abstractmethod
    def findings(self) -> Iterator[Finding]: ...
