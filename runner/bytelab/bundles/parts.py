"""What each part of a run (its files, kernels and gate) adds to a bundle and to a replay."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Packing:
    """What one part of a run puts into a bundle.

    `carried` maps a name under the bundle's folder to a file on this machine. These are the large
    things: they are listed with their sizes first, and copied only with --files.
    """

    carried: dict[str, Path] = field(default_factory=dict)
    lacking: list[str] = field(default_factory=list)  # what a reviewer lacks without --files
    gaps: list[str] = field(default_factory=list)  # for bundle.json, with or without --files
    readme: list[str] = field(default_factory=list)  # lines for README.txt

    def __add__(self, other: "Packing") -> "Packing":
        return Packing(
            self.carried | other.carried,
            self.lacking + other.lacking,
            self.gaps + other.gaps,
            self.readme + other.readme,
        )


@dataclass
class Findings:
    """What a replay learns first. Finding it builds nothing, and runs nothing of the sender's.

    Each of `differences` names a part of the subject that differs or is missing, and says what to
    do. `foreign` has what of the sender's would be run, built or booted, which needs consent.
    """

    differences: list[str] = field(default_factory=list)
    foreign: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __add__(self, other: "Findings") -> "Findings":
        return Findings(
            self.differences + other.differences,
            self.foreign + other.foreign,
            self.notes + other.notes,
        )
