"""Builds C workloads in another way than `make workloads` does."""

import subprocess
from pathlib import Path

from folders import ROOT


def make(build: Path, *words: str) -> Path:
    """Returns the folder of programs."""
    done = subprocess.run(
        ["make", "-s", "-C", ROOT, f"BUILD={build}", *words], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return build / "bin"
