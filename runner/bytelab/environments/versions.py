"""The version of each thing that an environment is made of."""

import os
import re
import subprocess
import sys
from pathlib import Path

from bytelab.environments.catalogue import builtin_specs
from bytelab.execute.digests import sha256
from bytelab.execute.footprints.footprint import libc_version
from bytelab.execute.keeper import keeper_path
from bytelab.execute.processes.user_space import UserSpace
from bytelab.install import lab
from bytelab.symbols.interpreters import interpreter
from bytelab_analysis.model import Environment

_PATIENCE_S = 20


def said(*command: str, **variables: str) -> str:
    """What a program prints, or nothing if it cannot be run."""
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=lab.user_environment() | variables,
            errors="surrogateescape",
            timeout=_PATIENCE_S,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


def loader_of(space: UserSpace, for_workloads: bool) -> str:
    """The loader of its programs. Under Nix, the lab's own have another than the host's."""
    rebuilt = sorted(Path(space.rebuilt).glob("*")) if space.rebuilt else []
    programs = [*rebuilt, keeper_path() if for_workloads else Path("/bin/sh")]
    binaries = (str(path) for path in programs if os.access(path, os.X_OK))
    return (interpreter(next(binaries, "")) or [""])[0]


def of(
    environment: Environment, space: UserSpace, loader: str, pinned: Path | None
) -> dict[str, str]:
    known = {"libc": _libc(loader)}
    packaged = _packaged(environment, pinned) if space.preload else ""
    for name, path in zip(environment.preload, space.preload, strict=True):
        known[os.path.basename(name)] = packaged or _from_file(path)
    if flags := space.rebuilt and next(Path(space.rebuilt).glob("*.flags"), None):
        known["cc"] = flags.read_text().partition("\n")[0]
    if inherited := os.environ.get("LD_PRELOAD"):
        known["your shell's LD_PRELOAD"] = inherited
    return known


def python(space: UserSpace, for_workloads: bool) -> str:
    usual = sys.executable if for_workloads else "python3"
    return said(space.python or usual, "--version").strip().removeprefix("Python ") or "none"


def _from_file(library: str) -> str:
    """The numbers in its real name, or else the start of its digest."""
    numbers = re.search(r"\.so\.(\d+\.[\d.]+)$", os.path.realpath(library))
    return numbers[1] if numbers else f"with SHA-256 {(sha256(library) or '')[:12]}"


def _libc(loader: str) -> str:
    if not loader:
        return "no shared libc"
    if "musl" in os.path.basename(loader):
        return " ".join(["musl", *re.findall(r"Version (\S+)", said(loader))])
    return libc_version(str(Path(loader).resolve().with_name("libc.so.6")))


def _packaged(environment: Environment, pinned: Path | None) -> str:
    if pinned:
        return (pinned / "version").read_text().strip()
    if environment.source:
        return ""
    package = builtin_specs()[environment.name].debian
    answer = said("dpkg-query", "--show", "--showformat=${Version}\\n", package)
    return answer.split()[0] if answer[:1].isdigit() else ""
