"""What a gate and a bisection are both told, and the command line that says it again."""

from dataclasses import dataclass
from pathlib import Path

from bytelab.privacy import tokens
from bytelab.privacy.planning import shell_word
from bytelab.revisions.git.repository import Repository
from bytelab.revisions.planning import RunOptions


@dataclass(frozen=True)
class Setup:
    """Where the revisions are, how to build them, and what to measure."""

    only: list[str]
    where: list[str]
    build: str | None
    kernel: str | None
    source: str | None
    settings: RunOptions

    def repository(self) -> Repository:
        return Repository(Path(self.source or "."))

    def gate_command(self, before: str, after: str | None, margin: float | None) -> str:
        """Writes the gate of two commits, or of one and the work tree."""
        settings = self.settings
        options = [
            ("--build", self.build),
            ("--kernel", self.kernel),
            ("--source", self.source and _from_here(self.source)),
            ("--accel", self.kernel and settings.accel),
            *(("--only", _from_here(word)) for word in self.only),
            *(("--where", condition) for condition in self.where),
            ("--metric", settings.metric),
            ("--margin", None if margin is None else f"{margin * 100:.3g}"),
            ("--rounds", settings.rounds and str(settings.rounds)),
            ("--cpus", ",".join(map(str, settings.cpus))),
        ]
        words = ["bytelab", "gate", before, *([after] if after else [])]
        words += [word for name, value in options if value for word in (name, value)]
        return tokens.literal(" ".join(map(shell_word, words)))


def _from_here(word: str) -> str:
    """A path below the current folder is made relative, so that it suits a reader's clone."""
    path, here = Path(word), Path.cwd()
    if path == here:
        return "."
    return f"./{path.relative_to(here)}" if path.is_relative_to(here) else word
