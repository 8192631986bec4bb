"""Says on the terminal what a run's perf pass could not see, and what would let it."""

from bytelab.perf.access import ALLOW
from bytelab_analysis.files.text import printable
from bytelab_analysis.profiles import Profiles
from bytelab_analysis.rundir import Run


def profile_notice(run: Run) -> str:
    """What the perf pass could not see; empty if it saw everything, or did not run."""
    if not run.plan.profile:
        return ""
    profiles = Profiles(run)
    if not profiles.all:
        reason = next(iter(profiles.missing()), "")
        return printable(f"No flamegraphs: {reason}") if reason else ""
    if not any(profile.user_only for profile in profiles.all):
        return ""
    return (
        "The flamegraphs show user space only. For the kernel's stacks, where most of a "
        f"pipe's or a read's time goes, and counts of context switches, {ALLOW}."
    )
