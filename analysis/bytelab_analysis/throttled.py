"""The trials that a CPU quota held back. Each is a skip, unless it is judged without a clock."""

from collections.abc import Sequence

from bytelab_analysis.model import Sample

THROTTLED = "throttled"  # names the doubt, and the fact that has the share of a trial's time
_MOST_LOST = 0.05  # of a cell's trials


def lost_to_quota(samples: Sequence[Sample]) -> list[Sample]:
    """The trials that were skipped for it, if the rest cannot stand for them.

    A quota holds back the runs that use most CPU time, so those that remain are the quick ones.
    """
    lost = [s for s in samples if s.status == "skipped" and THROTTLED in s.facts]
    return lost if len(lost) > _MOST_LOST * len(samples) else []
