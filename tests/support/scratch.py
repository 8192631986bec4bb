"""Scratch copies of the repository, and folders of chosen or pretended programs."""

import shutil
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from folders import ROOT

AWKWARD = "mes données à mesurer"


def run(*command, check=True, **options):
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def git(repository: Path, *words) -> str:
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    return run("git", "-C", repository, *identity, *words).stdout.strip()


def commit_all(folder: Path) -> Path:
    git(folder, "init", "--quiet")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--no-gpg-sign", "--message", "Scratch")
    return folder


def clone(folder: Path) -> Path:
    """A repository of the tracked files as they stand, committed or not."""
    for name in git(ROOT, "ls-files", "-z").split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    return commit_all(folder)


def programs(folder: Path, real: Iterable[str] = (), fake: Mapping[str, str] | None = None) -> Path:
    """A folder for PATH, with links to the `real` programs there are, and `fake` shell scripts."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in real:
        if found := shutil.which(name):
            (folder / name).symlink_to(found)
    for name, script in (fake or {}).items():
        (folder / name).unlink(missing_ok=True)
        (folder / name).write_text(f"#!{shutil.which('bash')}\n{script}\n")
        (folder / name).chmod(0o755)
    return folder
