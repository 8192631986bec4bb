"""Builds outputs of the flake that this copy of the lab came from."""

import os
import subprocess
from pathlib import Path

from bytelab_analysis.errors import InputError

_VARIABLE = "BYTELAB_FLAKE"  # set by the flake's wrapper


def under_nix() -> bool:
    return bool(os.environ.get(_VARIABLE))


def store_dir() -> str:
    """With a slash at its end."""
    return os.path.join(os.environ.get("NIX_STORE_DIR") or "/nix/store", "")


def build(name: str) -> Path:
    output = f"{os.environ[_VARIABLE]}#{name}"
    features = ["--extra-experimental-features", "nix-command flakes"]
    try:
        nix = subprocess.run(
            ["nix", *features, "build", "--no-link", "--print-out-paths", output],
            stdout=subprocess.PIPE,
            text=True,
        )
    except FileNotFoundError as error:
        raise InputError(f"{_VARIABLE} is set, but nix is not on PATH; add it") from error
    if nix.returncode != 0:
        raise ChildProcessError(f"`nix build {output}` failed")
    return Path(nix.stdout.strip())
