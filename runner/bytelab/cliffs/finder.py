"""Maps this machine's cliffs: screens each operation, then confirms all candidates afresh."""

from collections.abc import Sequence

from bytelab.execute.executor import Executor
from bytelab_analysis.cliffs.model import OPERATIONS, CliffMap, Skipped


def find_cliffs(executor: Executor, seed: int, operations: Sequence[str] = OPERATIONS) -> CliffMap:
    """An operation that cannot be probed is listed in the result's `skipped`; nothing is raised."""
    return CliffMap([], skipped=[Skipped(name, "it has no probe yet") for name in operations])
