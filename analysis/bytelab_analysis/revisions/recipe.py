"""What a replay needs to make a gate's two builds again, beside their commits.

Its texts are spelt as a plan's are, with tokens for secrets and for the home folder.
"""

from dataclasses import dataclass, field

PRIVATE = "private"  # a file whose digest is not kept, since that could give it away


@dataclass(frozen=True)
class Redirect:
    """What the lab changed in a cell, so that it ran one side's own code."""

    work_tree: str = ""
    files: list[str] = field(default_factory=list)  # of the work tree; the side's own ran instead
    # The folders of the tree that lead each variable. After "" comes the variable's own value.
    folders: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Recipe:
    command: str | None  # None where the lab's own workloads were built
    # None for a value that is private or of one machine, and so is the reviewer's to give.
    variables: dict[str, str | None] = field(default_factory=dict)
    # The sha256 of each file outside the tree that the command names, or "" if that is private.
    inputs: dict[str, str] = field(default_factory=dict)
    # Head's uncommitted paths: "file SHA256", "program SHA256", "link TARGET", PRIVATE, or "".
    changes: dict[str, str] = field(default_factory=dict)
    submodules: dict[str, str] = field(default_factory=dict)  # the path of each commit
    redirects: dict[str, dict[str, Redirect]] = field(default_factory=dict)  # by side and cell id
    filters: list[str] = field(
        default_factory=list
    )  # of git's, such as lfs, that changed its files
