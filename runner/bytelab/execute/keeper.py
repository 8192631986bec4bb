"""Finds the keeper (tools/keeper/), the small program that runs every pipeline."""

import functools
import os
from pathlib import Path

from bytelab.install import lab
from bytelab.install.first_use import KEEPER, build_keeper


@functools.cache
def keeper_path() -> str:
    """BYTELAB_BIN's keeper is taken if there is one. Another revision's programs may lack it."""
    if (given := os.environ.get("BYTELAB_BIN")) and os.access(Path(given, KEEPER), os.X_OK):
        return str(Path(given, KEEPER).absolute())
    return str(build_keeper(lab.source_root(), lab.cache_dir()))
