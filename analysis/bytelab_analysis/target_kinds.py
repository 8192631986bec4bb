"""The kinds of place where trials run. Each carries the properties that the lab asks about.

The table is in the analysis, which must read a run without the runner. The runner's
targets/factory.py says how each kind is opened.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class TargetKind:
    name: str  # as plan.json spells it
    # Such targets take turns within a round. Any other is a machine of its own for a whole round.
    shares_host: bool
    comparison: str = ""  # the `kind` of a comparison between one of these and the first target
    flag: str = ""  # the option that names one; without it, a name is not enough to open one again
    own_tree: bool = False  # its programs come from a revision's tree, so they are not the run's


HOST = TargetKind("host", shares_host=True)
BUILD = TargetKind("build", shares_host=True, comparison="build", own_tree=True)
KERNEL = TargetKind("kernel", shares_host=False, comparison="kernel", flag="--kernel")
ENVIRONMENT = TargetKind(
    "environment", shares_host=True, comparison="environment", flag="--environment"
)

TARGET_KINDS = {kind.name: kind for kind in (HOST, BUILD, KERNEL, ENVIRONMENT)}
