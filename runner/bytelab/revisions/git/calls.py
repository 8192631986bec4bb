"""Calls to git whose refusal is an error."""

import os
from collections.abc import Mapping
from pathlib import Path

from bytelab.git import git, run_git
from bytelab_analysis.errors import InputError


def ask_git(
    folder: Path, *words: str, stdin: bytes = b"", env: Mapping[str, str] = os.environ
) -> str:
    """Returns git's output without its last line end. A refusal is an error, in git's words."""
    done = run_git(folder, *words, stdin=stdin, env=env)
    if done.returncode:
        said = os.fsdecode(done.stderr or done.stdout).strip().splitlines()[:5]
        command = next(word for word in words if not word.startswith("-"))
        raise InputError("\n  ".join([f"`git {command}` failed in {folder}:", *said]))
    return os.fsdecode(done.stdout).removesuffix("\n")


def listing(
    folder: Path, command: str, *words: str, env: Mapping[str, str] = os.environ
) -> list[str]:
    return ask_git(folder, command, "-z", *words, env=env).split("\0")[:-1]


def index_entries(root: Path, *options: str) -> list[str]:
    """A sparse index is listed as it is, since expanding it would write to the object store."""
    is_sparse = git(root, "config", "--type=bool", "index.sparse") == b"true\n"
    return listing(root, "ls-files", "--stage", *options, *(["--sparse"] if is_sparse else []))


def offline() -> dict[str, str]:
    """An environment in which a partial clone does not fetch what it lacks."""
    return {**os.environ, "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}


def with_settings(env: Mapping[str, str], settings: Mapping[str, str]) -> dict[str, str]:
    """Returns an environment in which git has these settings, though no file holds them."""
    first = int(env.get("GIT_CONFIG_COUNT") or 0)
    added = {"GIT_CONFIG_COUNT": str(first + len(settings))}
    for number, (key, value) in enumerate(settings.items(), first):
        added |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return {**env, **added}
