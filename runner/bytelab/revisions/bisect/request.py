"""What a user asked of bisect, and the note by which `bytelab resume` knows it again."""

import contextlib
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

import msgspec

from bytelab.install import lab
from bytelab.revisions.setup import Setup
from bytelab_analysis.files.atomic import replacing
from bytelab_analysis.model import digest


@dataclass(frozen=True)
class Request(Setup):
    good: str
    bad: str
    profile: bool = True
    faster: bool = False  # it looks for a gain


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
