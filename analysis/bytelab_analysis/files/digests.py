"""The one digest of a file's content."""

import hashlib
from os import PathLike


def file_sha256(path: str | PathLike[str]) -> str:
    """The SHA-256 of a file, in hex. A file that cannot be read raises OSError."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
