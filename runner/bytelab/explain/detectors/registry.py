"""Lists the detectors. Findings with equal losses are shown in this order."""

from pkgutil import resolve_name

from bytelab.explain.accounting.account import Accounts
from bytelab.explain.detectors.base import Detector
from bytelab.explain.machine import Machine

_DETECTORS = (
    "offset_cliff:OffsetCliff",
    "small_io:SmallIo",
    "small_pipe:SmallPipe",
    "page_faults:PageFaults",
    "copy_through:CopyThrough",
    "vmsplice_reuse:VmspliceReuse",
    "failed_tuning:FailedTuning",
    "frequent_sync:FrequentSync",
    "sleeping:Sleeping",
    "nagle:Nagle",
    "reread:Reread",
    "metadata:Metadata",
    "user_copy:UserCopy",
)


def make_detectors(machine: Machine, accounts: Accounts) -> dict[str, Detector]:
    """Makes a fresh detector of each kind, for one trace."""
    classes = (resolve_name(f"{__package__}.{name}") for name in _DETECTORS)
    return {detector.kind: detector(machine, accounts) for detector in classes}
