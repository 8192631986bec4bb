"""Chooses the comparisons whose cause is worth looking for."""

import math

from bytelab_analysis.summary import Comparison, Summary


def differences_of(summary: Summary) -> list[Comparison]:
    """Returns the confirmed differences, the largest first.

    Between revisions, losses lead. With environments, the differences between those do.
    """
    plan = summary.run.plan
    if plan.compares_revisions:
        asked = [c for c in summary.comparisons if c.candidate.target in plan.targets[1:2]]
        asked = [c for c in asked if c.across_targets]
    else:
        asked = [c for c in summary.comparisons if c.kind == "baseline" or c.across_environments]
        # Two commands differ for much the same cause in every environment.
        first = plan.targets[0]
        asked = [c for c in asked if not c.candidate.environment or c.baseline.target == first]

    def rank(comparison: Comparison) -> tuple[bool, float]:
        can_wait = plan.compares_revisions and comparison.verdict == "faster"
        can_wait |= bool(plan.environments) and not comparison.across_environments
        return can_wait, -abs(math.log(comparison.ratio.median))

    return sorted(
        (c for c in asked if c.verdict in ("faster", "slower") and not c.doubts), key=rank
    )
