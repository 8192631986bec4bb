"""What a counted run says beyond its totals: where in the kernel the instructions went.

Counts are work done. They are never speeds, and are never set beside timings.
"""

from bytelab_analysis.counts.changes import Changes, Shift, changes, format_shift
from bytelab_analysis.counts.coverage import Coverage, coverage
from bytelab_analysis.counts.limits import caveats
from bytelab_analysis.units import format_count

__all__ = [
    "Changes",
    "Coverage",
    "Shift",
    "caveats",
    "changes",
    "coverage",
    "format_count",
    "format_shift",
]
