"""Which way to move bytes on a machine, from a run of the transport family.

The table adds no statistics of its own: every step is `summary.compare`, under the run's rule.
"""

from bytelab_analysis.transports.decisions import Decision, DecisionTable, decide, open_decisions
from bytelab_analysis.transports.ways import catch_of, way_name
from bytelab_analysis.transports.wording import HEADERS, TITLE, Row, notes, row_of

__all__ = [
    "HEADERS",
    "TITLE",
    "Decision",
    "DecisionTable",
    "Row",
    "catch_of",
    "decide",
    "notes",
    "open_decisions",
    "row_of",
    "way_name",
]
