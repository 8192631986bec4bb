"""A virtual environment for one tree, which sees all that the user's own has installed.

A build such as `pip install -e .` installs into this one. The user's would be left importing from
the lab's cache, and both sides would import whichever was built last.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

FOLDER = ".git/python"  # within the tree, where neither git nor a packager looks
# Prints a .pth file that adds the packages of a Python. Folders are plain lines, since pip must be
# able to take them off the path again when it builds a package in isolation.
_SITES = """import glob, os, site
user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
for folder in user + site.getsitepackages():
    print(folder)
    for name in sorted(glob.glob(glob.escape(folder) + "/*.pth")):
        for line in open(name).read().splitlines():
            print(line if line.startswith(("import", "#")) else os.path.join(folder, line))"""
_PYTHON_SCRIPT = re.compile(rb"#!(?:/bin/sh\n'''exec' .*python.*\n' '''|.*python.*)\n")
_MAX_SCRIPT = 1 << 16


def environment_of(path: str, writer: str, search_path: str) -> str:
    """Returns the prefix of the Python that owns a path which a build tried to change, if any."""
    is_package = bool(re.search("/(site|dist)-packages(/|$)", path))
    if not (is_package or re.match(r"python|uv$", os.path.basename(writer))):
        return ""
    for prefix in Path(path).parents[:-1]:
        if (prefix / "bin/python3").exists():
            return str(prefix)
    found = shutil.which("python3", path=search_path)
    return str(Path(found).parents[1]) if found else ""


def create(tree: Path, prefix: str, env: Mapping[str, str]) -> None:
    """Makes a tree's environment over the one at `prefix`. Raises OSError or CalledProcessError."""
    python, private = Path(prefix, "bin/python3"), tree / FOLDER

    def ask(*words: str | Path) -> bytes:
        return subprocess.run([python, *words], env=env, capture_output=True, check=True).stdout

    ask("-m", "venv", "--without-pip", private)
    [packages] = private.glob("lib/*/site-packages")
    (packages / "~inherited.pth").write_bytes(ask("-c", _SITES))  # the name puts it last
    for script in Path(prefix, "bin").iterdir():  # such as pip and pytest
        copy = private / "bin" / script.name
        if copy.exists() or not script.is_file() or script.stat().st_size > _MAX_SCRIPT:
            continue
        if os.access(script, os.R_OK) and (
            first := _PYTHON_SCRIPT.match(text := script.read_bytes())
        ):
            copy.write_bytes(b"#!/usr/bin/env python3\n" + text[first.end() :])
            copy.chmod(0o755)


def variables(tree: Path, search_path: str) -> dict[str, str]:
    """Returns the variables that activate a tree's environment."""
    private = tree / FOLDER
    return {"VIRTUAL_ENV": str(private), "PATH": f"{private}/bin{os.pathsep}{search_path}"}
