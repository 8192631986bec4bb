"""A run's stacks and counters, where their time goes, and their flamegraphs (docs/profiles.md).

Shares are of sampled CPU time, weighted by period. What is missing is None with a reason, never 0.
"""

from bytelab_analysis.perf.layout import Count, Counters
from bytelab_analysis.profiles.categories import CATEGORIES
from bytelab_analysis.profiles.flamegraph import NoFlamegraph, write_differential, write_flamegraph
from bytelab_analysis.profiles.load import Profile, Profiles
from bytelab_analysis.profiles.stacks import Stacks

__all__ = [
    "CATEGORIES",
    "Count",
    "Counters",
    "NoFlamegraph",
    "Profile",
    "Profiles",
    "Stacks",
    "write_differential",
    "write_flamegraph",
]
