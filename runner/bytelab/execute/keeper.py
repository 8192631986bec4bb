"""Finds the keeper (tools/keeper/), the small program that runs every pipeline."""

import contextlib
import functools
import hashlib
import os
import shlex
import subprocess
from pathlib import Path

from bytelab.install import lab
from bytelab_analysis.errors import InputError

_NAME = "bytelab-keeper2"


@functools.cache
def keeper_path() -> str:
    """The one among the workloads. Where they are another's or out of date, one is built."""
    root = lab.source_root()
    sources = sorted((root / "tools/keeper").glob("*.[ch]"))
    if (given := os.environ.get("BYTELAB_BIN")) and os.access(Path(given, _NAME), os.X_OK):
        return str(Path(given, _NAME).absolute())
    made = root / "build/bin" / _NAME
    if made.exists() and all(made.stat().st_mtime >= path.stat().st_mtime for path in sources):
        return str(made)
    return str(_build(sources))


def _build(sources: list[Path]) -> Path:
    """Machines that share a home folder share a build only if they can run the same programs."""
    kind = os.uname().machine + os.environ.get("CC", "") + str(_libc())
    digest = hashlib.sha256(b"".join([kind.encode(), *map(Path.read_bytes, sources)]))
    problem = ""
    for parent in (lab.cache_dir(), lab.source_root() / "build"):
        folder = parent / "keeper" / digest.hexdigest()[:16]
        if (folder / _NAME).exists():
            return folder / _NAME
        draft = folder / f"{_NAME}.{os.getpid()}"
        compiler = shlex.split(os.environ.get("CC") or "cc")
        files = [str(path) for path in sources if path.suffix == ".c"]
        try:
            folder.mkdir(parents=True, exist_ok=True)
            command = [*compiler, "-O2", "-D_GNU_SOURCE", "-o", str(draft), *files]
            subprocess.run(command, check=True, capture_output=True, errors="replace")
            return draft.rename(folder / _NAME)
        except subprocess.CalledProcessError as error:
            problem = error.stderr.strip()
        except OSError as error:
            problem = f"{error.filename}: {error.strerror}"
    raise InputError(
        f"cannot build the program that runs trials: {problem}; it needs a C compiler (Debian: "
        "build-essential), and XDG_CACHE_HOME set to a folder that you can write to"
    )


def _libc() -> str | None:
    with contextlib.suppress(OSError, ValueError):
        return os.confstr("CS_GNU_LIBC_VERSION")
    return None
