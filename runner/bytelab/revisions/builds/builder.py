"""Builds a revision in a tree of its own: with the user's command, or as the lab's workloads."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from bytelab.execute.digests import contents
from bytelab.execute.processes.guard import remove_tree
from bytelab.execute.processes.launch import Launch, Outcome, Stage
from bytelab.execute.processes.running import Running, why_unwatchable
from bytelab.execute.processes.trace import Trace, is_under, unseen
from bytelab.execute.workspace import Workspace
from bytelab.git import without_git_locations
from bytelab.install.caller import caller_environment
from bytelab.revisions.builds import private_python, undo
from bytelab.revisions.builds.cache import THIS_LAB, Made, cached_tree
from bytelab.revisions.builds.relocation import Relocation
from bytelab.revisions.builds.stamps import GO_CACHE, stamp_inputs
from bytelab.revisions.git.clone import Clone, MissingSubmodule
from bytelab.revisions.git.repository import Repository, Revision
from bytelab_analysis.errors import InputError
from bytelab_analysis.files.text import printable
from bytelab_analysis.model import digest

_LOG, _LOG_LINES = ".git/build.log", 20
_LONGEST_S = 14 * 86_400
# These differ from one shell or terminal to the next. Every other variable may change a build.
_INCIDENTAL = re.compile(
    r"_|(OLD)?PWD|SHLVL|COLUMNS|LINES|(SSH|TMUX|XDG_SESSION|BYTELAB|TERM)\w*|STY|WINDOW(ID)?|GPG_TTY"
)
_CARGO_OUTPUT = ("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR")
_NOT_FENCED = re.compile(r"(/usr)?/s?bin|.*/shims")  # a distribution's, or a version manager's


class BuildFailed(InputError):
    """A build failed. The message's first line stands alone, and the build's last lines follow."""


@dataclass(frozen=True)
class Build:
    revision: Revision
    tree: Path
    workloads: Path | None  # the lab's programs, where those are what was built
    made: Made

    def relocation(self, env: Mapping[str, str]) -> Relocation:
        """Returns what points a cell at the environment that this revision was built in."""
        return _relocation(self.tree, self.made.python, env)


def _relocation(tree: Path, python: str, env: Mapping[str, str]) -> Relocation:
    """Gives the tree its own of what the user's environment would have every revision share."""
    shared = {name: env[name] for name in _CARGO_OUTPUT if os.path.isabs(env.get(name, ""))}
    variables = dict.fromkeys(shared, str(tree / "target"))
    folders = {folder.rstrip("/"): str(tree / "target") for folder in shared.values()}
    if python:
        variables |= private_python.variables(tree, env.get("PATH", os.defpath))
        if Path(python, "pyvenv.cfg").exists():
            folders[python] = variables["VIRTUAL_ENV"]
    return Relocation(variables, folders)


class Builder:
    def __init__(
        self,
        repository: Repository,
        command: str | None,
        variables: Mapping[str, str | None] | None = None,
    ) -> None:
        """Without a command, the repository is the lab's. A variable given as None is unset."""
        self.repository, self._own = repository, command is None
        self._command = _workloads_command() if command is None else command
        env = without_git_locations(os.environ if self._own else caller_environment())
        env = {k: v for k, v in {**env, **(variables or {})}.items() if v is not None}
        self.env = {k: v for k, v in env.items() if k not in ("MAKEFLAGS", "MAKELEVEL", "MFLAGS")}

    @contextlib.contextmanager
    def open(self, revision: Revision) -> Iterator[Build]:
        """Builds a revision, or finds it cached. Uncommitted or carried files are not kept."""
        named = re.findall(r"\$\{?(\w+)", self._command)
        env = sorted(
            v for v in self.env.items() if v[0] in named or not _INCIDENTAL.fullmatch(v[0])
        )
        files = revision.commit, revision.content, self.repository.checkout_identity
        key = digest(*files, ascii((self._command, env)), bool(revision.pack))
        fill = partial(self._build, revision)
        with cached_tree(key, fill, keep=not (revision.changes or revision.pack)) as (tree, made):
            yield Build(revision, tree, tree / "build/bin" if self._own else None, made)

    def build_again(
        self,
        build: Build,
        space: Workspace,
        variables: Callable[[Mapping[str, str]], Mapping[str, str]],
        afresh: bool,
    ) -> None:
        """Runs a build's command once more, with further variables; `afresh`, in an empty tree."""
        name, python = _name(build.revision), build.made.python
        print(f"{'rebuilding' if afresh else 'relinking'} {name}", file=sys.stderr)
        if afresh:
            self._check_out(build.revision, name, space, python)
        outcome = self._run(space, python, False, variables(self.env))
        _require_success(outcome, name, space.path / _LOG)

    def _build(self, revision: Revision, space: Workspace) -> Made:
        """Runs the build watched, and again if it cannot bear that or needs a Python of its own."""
        name = _name(revision)
        print(f"building {name}", file=sys.stderr)
        watched, python = not why_unwatchable(), ""
        while True:
            if not (watched or self._own):  # nothing would keep it out of the user's Python
                python = python or self._active_python()
            changes = self._check_out(revision, name, space, python)
            outcome = self._run(space, python, watched, {})
            trace = outcome.trace or unseen("unwatched")
            if not trace.fenced and (pointer := undo.pointer_into(space.path, trace)):
                trace.fenced[pointer].add("")
            if not (trace.fenced or trace.hindered or trace.spoilt):
                break
            undo.undo(bytes(outcome.notes), space.path)
            if trace.fenced:
                python = self._python_behind(trace, name, tried=python)
            else:
                watched = False
            remove_tree(str(space.path))
        remove_tree(str(space.path / undo.FOLDER))
        _require_success(outcome, name, space.path / _LOG)
        through_daemon = any(address[0] in "/@" for address in trace.daemons)
        outside = (p for p in trace.written if not is_under(p, space.path) and GO_CACHE not in p)
        outputs = {path: repr(content) for path, content in contents(outside).items()}
        only_for = THIS_LAB if trace.unseen or through_daemon else ""
        used = trace.needs | trace.changed
        untouched = [] if only_for else [p for p in changes if str(space.path / p) not in used]
        inputs = stamp_inputs(trace, space.path)
        return Made(inputs, only_for, outputs, python, changes=changes, untouched=untouched)

    def _check_out(
        self, revision: Revision, name: str, space: Workspace, python: str
    ) -> dict[str, str]:
        """Returns what was put at each uncommitted path."""
        clone = Clone(self.repository, space.path, os.environ | space.guard.mark)
        clone.copy_tags()
        try:
            changes = clone.check_out(revision)
        except MissingSubmodule as missing:
            raise BuildFailed(f"{name} cannot be built: {missing}") from missing
        if self._own and not all((space.path / p).exists() for p in ("Makefile", "workloads")):
            raise BuildFailed(
                f"{name} has no Makefile and workloads/ to build; outside the lab's own "
                "repository, give --build CMD and --only FILE.toml"
            )
        try:
            if python:
                private_python.create(space.path, python, self.env)
        except (OSError, subprocess.CalledProcessError) as error:
            raise InputError(_would_install(name, python)) from error
        return changes

    def _run(
        self, space: Workspace, python: str, watched: bool, more: Mapping[str, str]
    ) -> Outcome:
        """Runs the build once. Its output goes to a file, as it may be more than the lab holds."""
        tree, moved = space.path, _relocation(space.path, python, self.env)
        env = {**self.env, **moved.variables, **more, **space.guard.mark, "PWD": str(tree)}
        if not (watched or python):
            env["PIP_REQUIRE_VIRTUALENV"] = "true"
        shell = ["bash", "-e", "-o", "pipefail", "-c", moved.text(self._command, is_script=True)]
        bash = shutil.which("bash", path=env.get("PATH")) or "/bin/bash"
        argv = [bash, "-c", 'exec "$@" >"$0" 2>&1', str(tree / _LOG), *shell]
        stage = Stage("the build", argv, sorted(os.sched_getaffinity(0)))
        launch = Launch([stage], env, str(tree), _LONGEST_S, own_session=True, paused=True)
        if watched:
            folders = {
                os.path.realpath(f) for f in env.get("PATH", "").split(":") if os.path.isabs(f)
            }
            (tree / undo.FOLDER).mkdir()
            fence = [
                str(tree),
                str(tree / undo.FOLDER),
                *(f for f in sorted(folders) if not _NOT_FENCED.fullmatch(f)),
            ]
            launch = replace(launch, watched=True, fence=fence)
        with contextlib.closing(Running(launch, space.guard)) as running:
            running.wait()
        return running.outcome

    def _active_python(self) -> str:
        prefix = self.env.get("VIRTUAL_ENV") or self.env.get("CONDA_PREFIX") or ""
        return prefix if prefix and Path(prefix, "bin/python3").exists() else ""

    def _python_behind(self, trace: Trace, name: str, tried: str) -> str:
        """Finds the Python that a build tried to install into, and refuses any other install."""
        path, writers = min(trace.fenced.items())
        prefix = private_python.environment_of(path, min(writers), self.env.get("PATH", ""))
        if tried or not prefix:
            raise InputError(_would_install(name, path))
        return prefix


def _name(revision: Revision) -> str:
    return "the work tree" if revision.changes else revision.commit[:12]


def _would_install(name: str, place: str) -> str:
    return printable(
        f"the build of {name} was stopped at {place}, and undone: both revisions would run what "
        "was installed last, and so would you afterwards. Install tools beforehand, and keep the "
        "build inside its tree, as with PREFIX=$PWD/install or `python3 -m venv .venv`"
    )


def _require_success(outcome: Outcome, name: str, log: Path) -> None:
    [stage] = outcome.exits
    with log.open("a+", errors="replace") as lines:
        lines.seek(0)
        last = [f"  {printable(line.rstrip())[:500]}" for line in deque(lines, _LOG_LINES)]
    log.unlink()
    if stage.code or not stage.ended_ns:
        ended = f"exit status {stage.code}" if stage.code > 0 else f"signal {-stage.code or 9}"
        raise BuildFailed("\n".join([f"the build of {name} failed, with {ended}", *last]))


def _workloads_command() -> str:
    without_rust = "" if shutil.which("cargo") else " rust-program="  # empties the rule for Rust
    return f'make --silent --jobs="$(nproc)" BUILD=build workloads{without_rust}'
