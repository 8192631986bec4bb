"""Builds a revision in a tree of its own: with the user's command, or as the lab's workloads."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from bytelab.caller import caller_environment
from bytelab.gate.cache import cached_tree
from bytelab.gate.clone import Clone, MissingSubmodule
from bytelab.gate.repository import Repository, Revision
from bytelab.git import without_git_locations
from bytelab.workspace import Workspace
from bytelab_analysis.errors import InputError
from bytelab_analysis.model import digest
from bytelab_analysis.text import printable

_LOG_LINES = 20
# An old build of one side against a new one of the other would blame a commit for the toolchain.
_BUILD_VARIABLES = re.compile(r"CC|CXX|(C|CXX|CPP|LD|RUST|GO)FLAGS|CARGO_PROFILE_\w+|CMAKE_\w+")
_COMPILERS = ("cc --version", "c++ --version", "clang --version", "rustc --version", "go version")
# The build starts only once the guard knows its process group, so no kill can fall in between.
_ON_CUE = ("bash", "-c", 'read -r && exec "$@" </dev/null', "bash")


class BuildFailed(InputError):
    """The first line of its message stands alone; the build's last lines follow."""


@dataclass(frozen=True)
class Build:
    revision: Revision
    tree: Path
    workloads: Path | None  # the lab's programs, where those are what was built


class Builder:
    def __init__(self, repository: Repository, command: str | None) -> None:
        """Without a command, the repository is the lab's."""
        self.repository, self._own = repository, command is None
        self._command = _workloads_command() if command is None else command
        self._env = without_git_locations(os.environ if self._own else caller_environment())

    @contextlib.contextmanager
    def open(self, revision: Revision) -> Iterator[Build]:
        files = revision.commit, revision.content, self.repository.checkout_identity
        key = digest(*files, ascii(self._command), self._toolchain)
        with cached_tree(key, partial(self._build, revision)) as tree:
            yield Build(revision, tree, tree / "build/bin" if self._own else None)

    @cached_property
    def _toolchain(self) -> str:
        """The compilers, and the variables that they or the command read."""
        named = re.findall(r"\$\{?(\w+)", self._command)
        read = {k: v for k, v in self._env.items() if k in named or _BUILD_VARIABLES.fullmatch(k)}
        versions = []
        for words in map(str.split, _COMPILERS):
            with contextlib.suppress(OSError):
                asked = subprocess.run(
                    words, stdin=subprocess.DEVNULL, capture_output=True, cwd="/", env=self._env
                )
                versions.append(asked.stdout.partition(b"\n")[0])
        return ascii((sorted(read.items()), versions))

    def _build(self, revision: Revision, space: Workspace) -> None:
        name = "the work tree" if revision.changes else revision.commit[:12]
        print(f"building {name}", file=sys.stderr)
        clone = Clone(self.repository, space.path, os.environ | space.guard.mark)
        clone.copy_tags()
        try:
            clone.check_out(revision)
        except MissingSubmodule as missing:
            raise BuildFailed(f"{name} cannot be built: {missing}") from missing
        if self._own and not all((space.path / p).exists() for p in ("Makefile", "workloads")):
            raise BuildFailed(
                f"{name} has no Makefile and workloads/ to build; outside the lab's own "
                "repository, give --build CMD and --only FILE.toml"
            )
        # A file, since a daemon that the build leaves behind would hold a pipe open.
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            env = {k: v for k, v in self._env.items() if k not in ("MAKEFLAGS", "MAKELEVEL")}
            shell = ["bash", "-e", "-o", "pipefail", "-c", self._command]
            streams = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log}
            with space.popen([*_ON_CUE, *shell], env, cwd=space.path, **streams) as child:
                child.communicate(b"\n")
            if status := child.returncode:
                log.seek(0)
                last = [f"  {printable(line.rstrip())[:500]}" for line in deque(log, _LOG_LINES)]
                ended = f"exit status {status}" if status > 0 else f"signal {-status}"
                raise BuildFailed("\n".join([f"the build of {name} failed, with {ended}", *last]))


def _workloads_command() -> str:
    without_rust = "" if shutil.which("cargo") else " rust-program="  # empties the rule for Rust
    return f'make --silent --jobs="$(nproc)" BUILD=build workloads{without_rust}'
