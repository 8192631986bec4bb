"""What a user asked of bisect, and the note by which `bytelab resume` knows it again."""

import contextlib
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

import msgspec

from bytelab.install import lab
from bytelab.privacy import tokens
from bytelab.privacy.planning import shell_word
from bytelab.revisions.planning import RunOptions
from bytelab_analysis.files.atomic import replacing
from bytelab_analysis.model import digest


@dataclass(frozen=True)
class Request:
    good: str
    bad: str
    only: list[str]
    where: list[str]
    build: str | None
    kernel: str | None
    source: str | None
    settings: RunOptions
    profile: bool = True
    faster: bool = False  # it looks for a gain

    def command(self, before: str, after: str, margin: float | None) -> str:
        """Writes a command that compares two commits again; no others, if they are adjacent."""
        words = ["bytelab", "bisect" if self.kernel or self.source else "gate", before, after]
        options = [
            ("--build", self.build),
            ("--kernel", self.kernel),
            ("--source", self.source and _outside_home(self.source)),
            ("--accel", self.kernel and self.settings.accel),
            *(("--only", _outside_home(word)) for word in self.only),
            *(("--where", condition) for condition in self.where),
            ("--metric", self.settings.metric),
            ("--margin", None if margin is None else f"{margin * 100:.3g}"),
            ("--cpus", ",".join(map(str, self.settings.cpus))),
        ]
        words += [word for pair in options if pair[1] for word in pair if word]
        if self.faster and words[1] == "bisect":
            words.append("--faster")
        return tokens.literal(" ".join(map(shell_word, words)))


def _outside_home(path: str) -> str:
    """A run must not name the user's home folder."""
    return os.path.relpath(path) if Path(path).is_relative_to(Path.home()) else path


@dataclass(frozen=True)
class Note:
    """A note is kept in the user's cache, as a folder's author could put any command in one."""

    cwd: str
    request: Request


def remember(folder: Path, request: Request) -> None:
    with contextlib.suppress(OSError):  # then only the same command resumes it
        _note(folder).parent.mkdir(parents=True, exist_ok=True)
        with replacing(_note(folder)) as draft:  # `json`, as words need not be UTF-8
            draft.write_text(json.dumps(asdict(Note(os.getcwd(), request))))


def recall(folder: Path) -> Note | None:
    try:
        return msgspec.convert(json.loads(_note(folder).read_text()), Note)
    except (OSError, ValueError, msgspec.ValidationError):
        return None


def forget(folder: Path) -> None:
    with contextlib.suppress(OSError):
        _note(folder).unlink()


def _note(folder: Path) -> Path:
    return lab.cache_dir() / "unfinished" / f"bisect-{digest(ascii(folder.resolve()))}.json"
