"""The bundle format (docs/bundles.md): a gzipped tar of plain files under one folder."""

from dataclasses import dataclass, field

FORMAT = 2

TOP = "bytelab-bundle"
INDEX = "bundle.json"  # always first, so that a newer format is refused before anything is written
CHECKSUMS = "SHA256SUMS"
README = "README.txt"
README_START = "A bytelab run, measured with"
RUN = "run"
REPORT = "report"
LOCK = "source/flake.lock"
PATCH = "source/uncommitted.patch"
FILES = "files"  # a user's files, each named by its SHA-256
FILES_INDEX = "files.json"
KERNELS = "kernels"
CLOSURE = "closure"  # always last: it is for Nix, and reading stops where it begins

# The limits of a bundle, apart from its closure, and of a compressed run.
MAX_BYTES = 1 << 30
MAX_FILES = 20_000
MAX_DEPTH = 12
MAX_NAME_LENGTH = 1_000


@dataclass(frozen=True)
class Index:
    format: int
    revision: str | None = None
    dirty: bool = False
    reproduce: str = ""
    gaps: list[str] = field(default_factory=list)  # what belongs in a bundle and is missing
    closure: list[str] = field(default_factory=list)  # Nix store paths; the lab's is the first
