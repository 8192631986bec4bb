"""Finds the files that an environment names. Nothing of the environment's is run or built."""

import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from bytelab.environments.catalogue import builtin_specs
from bytelab.install import flake, lab
from bytelab.privacy import tokens
from bytelab.privacy.spellings import spell, variable_of
from bytelab.symbols.plain_elf import read_part
from bytelab_analysis.model import Environment

_LIBRARY_FOLDERS = ("", "lib*/", "usr/lib*/", "lib/*-linux-*/", "usr/lib/*-linux-*/")
_LOADERS = ("ld-linux*.so.*", "ld-musl-*.so.1")


class Missing(Exception):
    """Says what an environment lacks on this machine, and how to get it."""


@dataclass(frozen=True)
class Found:
    variables: dict[str, str]
    preload: list[str]
    loader: str
    cc: list[str]  # empty for the usual compiler
    cflags: str
    python: str


def find(environment: Environment) -> Found:
    """Looks on the host. Raises Missing."""
    path = lab.user_environment()["PATH"]
    package = "" if environment.source else builtin_specs()[environment.name].debian
    remedy = f"install it (Debian: {package})" if package else "install it, or give its full path"

    def required(found: str | None, name: str) -> str:
        if not found:
            raise Missing(f"{name} was not found" + ("" if "/" in name else f"; {remedy}"))
        return found

    cc, python = shlex.split(_filled(environment.cc)), _filled(environment.python)
    return Found(
        {name: _filled(value) for name, value in environment.env.items()},
        [required(_library(name), name) for name in map(_filled, environment.preload)],
        environment.libc and _loader(Path(_filled(environment.libc))),
        cc and [required(shutil.which(cc[0], path=path), cc[0]), *cc[1:]],
        _filled(environment.cflags),
        python and required(shutil.which(python, path=path), python),
    )


def _filled(planned: str) -> str:
    for label in tokens.secret_labels(planned):
        if spell(label) is None:
            raise Missing(f"it needs the secret in {variable_of(label)}; export it")
    return tokens.at_home(planned)


def _library(name: str) -> str | None:
    """Looks where the loader would. `libfoo.so` also stands for `libfoo.so.2`."""
    if "/" in name:
        if os.path.exists(name) and not _suits_this_machine(name):
            raise Missing(f"{name} is no shared library for this machine")
        return name if os.path.exists(name) else None
    folders = filter(None, lab.user_environment().get("LD_LIBRARY_PATH", "").split(":"))
    known = [os.path.abspath(os.path.join(folder, name)) for folder in folders]
    if ldconfig := shutil.which("ldconfig", path=f"{lab.tool_path()}:/sbin:/usr/sbin"):
        listing = os.fsdecode(subprocess.run([ldconfig, "-p"], capture_output=True).stdout)
        known += re.findall(rf"^\t{re.escape(name)}[.\d]* .* => (.*)", listing, re.MULTILINE)
    return next(filter(_suits_this_machine, known), None)


def _suits_this_machine(path: str) -> bool:
    """Compares the ELF class, byte order and machine with those of this Python."""
    theirs, ours = (read_part(file, 0, 20) for file in (path, "/proc/self/exe"))
    return (theirs[:6], theirs[16:]) == (ours[:6], b"\3\0" + ours[18:])  # 3 is ET_DYN


def _loader(folder: Path) -> str:
    """In an unpacked package, a link to a full path leads to the host's own loader."""
    if not folder.is_dir():
        raise Missing(f"{folder} is no folder; libc names a store path or an unpacked package")
    for pattern in (f"{inner}{name}" for name in _LOADERS for inner in _LIBRARY_FOLDERS):
        for loader in sorted(folder.glob(pattern)):
            real = loader.resolve()
            inside = real.is_relative_to(folder.resolve()) or real.is_relative_to(flake.store_dir())
            whole = "musl" in loader.name or loader.with_name("libc.so.6").exists()
            if inside and whole and _suits_this_machine(str(loader)):
                return str(loader)
    raise Missing(f"{folder} holds no libc with its loader for this machine (Debian: unpack libc6)")
