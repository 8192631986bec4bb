"""Drives `git bisect`, in a private clone and with nothing checked out."""

from collections.abc import Callable
from dataclasses import dataclass

from bytelab.git import git, run_git
from bytelab.revisions.git.clone import Clone
from bytelab_analysis.revisions.bisection import Resemblance

Judge = Callable[[str], Resemblance]


@dataclass(frozen=True)
class Bracket:
    """The first commit that resembles the bad end, and what came before it."""

    before: str
    commit: str
    suspects: list[str]  # oldest first; more than `commit` where some were skipped


def narrow(clone: Clone, good: str, bad: str, judge: Judge, first_parent: bool) -> Bracket | None:
    """Finds the first bad commit, or None if the history that the ends share is bad already.

    The same answers take the same path, which is what lets a bisection resume.
    """
    goods, skipped = [good], set[str]()
    lineage = ["--first-parent"] if first_parent else []

    def suspects() -> list[str]:
        return clone.git(
            "rev-list", "--reverse", "--topo-order", *lineage, bad, "--not", *goods
        ).split()

    # Git's exit status is no guide here: it also fails when only skipped commits are left.
    run_git(clone.root, "bisect", "reset")
    clone.git("update-ref", "--no-deref", "HEAD", bad)  # a bisection must have one to return to
    if suspects():
        run_git(clone.root, "bisect", "start", "--no-checkout", *lineage, bad, good, "--")
    while (left := suspects()) and set(left) - skipped != {bad}:
        commit = clone.git("rev-parse", "BISECT_HEAD")
        if commit in (bad, *goods, *skipped):
            raise ChildProcessError(f"git's bisection is stuck at {commit}")
        answer = judge(commit)
        if answer == "good":
            goods.append(commit)
        elif answer == "bad":
            bad = commit
        else:
            skipped.add(commit)
        run_git(clone.root, "bisect", "skip" if answer == "skipped" else answer, commit)
    if not left:
        return None
    before = bad
    while before in left:
        if not (parent := git(clone.root, "rev-parse", "--verify", f"{before}^")):
            return None  # a root: the histories are unrelated, or the clone is shallow
        before = parent.decode().strip()
    return Bracket(before, bad, left)
