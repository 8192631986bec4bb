"""Which files a plan's commands run, so that a run can name them and notice when they change.

A shell script cannot be resolved without running it, so every word that leads to a program or a
script counts. Other files do not: a command may well write them.
"""

import functools
import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from bytelab import lab
from bytelab.execute import tokens
from bytelab.execute.executor import Executor
from bytelab.execute.resolver import which
from bytelab.execute.verdicts import NoResult
from bytelab.privacy import redact
from bytelab_analysis.model import Cell, Plan

_WORD = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s'"`=;|&<>(){}$]+)""")
_OUTPUT = re.compile(r""">\s*['"]?[^\s'";|&<>()]+""")
_SOURCE = re.compile(r".*\.(py|pyc|sh|bash|zsh|[cm]?js|ts|rb|pl|php|lua|awk|sed|jq|R|jl|tcl|jar)")
_COMPILED = re.compile(r".*\.(c|cc|cpp|h|rs|go|java|zig)")
_SHELL = re.compile(r"(ba|da|z|k)?sh|source|\.")
_INTERPRETER = re.compile(r"(python|pypy|perl|ruby|php|lua|node|Rscript|julia)[\d.]*")
_MAX_DEPTH = 3  # of shell scripts that run shell scripts
_MAX_SCRIPT = 1 << 16


@dataclass(frozen=True)
class Programs:
    hashes: dict[str, str | None]  # SHA-256, by the name that a command uses
    resolved: dict[str, str]  # the file that each name led to


def identify(plan: Plan, executor: Executor) -> Programs:
    paths: dict[str, str] = {}
    for cell in plan.cells:
        for word, path in _files(cell, executor):
            name = tokens.literal(redact(word))
            if paths.setdefault(name, path) != path:  # the same name, in another folder or PATH
                paths[f"{name} ({tokens.literal(redact(path))})"] = path
    ordered = sorted(paths.items())
    return Programs(
        {name: _sha256(path) for name, path in ordered},
        {name: _shown(path) for name, path in ordered},
    )


def _shown(path: str) -> str:
    """Runs get committed, and where the lab itself was checked out says nothing about them."""
    root = f"{lab.source_root()}/"
    return tokens.literal(redact(re.sub(f"^{re.escape(root)}", "<lab>/", path)))


def recheck(
    recorded: Mapping[str, str | None], plan: Plan, executor: Executor
) -> dict[str, str | None]:
    """Today's hashes, to set against the recorded ones.

    What the run itself has built since is left out. So is what an older lab did not look for.
    """
    current = identify(plan, executor).hashes
    built = any(cell.prepare or cell.before_each for cell in plan.cells if cell.cwd)
    first_words = {words[0] for cell in plan.cells for words in cell.command}
    appeared = set() if built else first_words & current.keys()
    return {name: current.get(name.replace("@{home}", "~")) for name in [*recorded, *appeared]}


def changed_since(recorded: Mapping[str, str | None], plan: Plan, executor: Executor) -> list[str]:
    """Programs that were replaced during a run which builds nothing itself."""
    if any(cell.prepare or cell.before_each for cell in plan.cells if cell.cwd):
        return []
    current = recheck(recorded, plan, executor)
    return [name for name, old in recorded.items() if old and current[name] not in (old, None)]


def _files(cell: Cell, executor: Executor) -> Iterator[tuple[str, str]]:
    fill = executor.resolver(cell).fill
    for purpose, pipeline in cell.pipelines.items():
        if not cell.cwd and purpose != "command":
            continue
        try:
            launch = executor.launch(cell, pipeline, strict=False)
        except NoResult:
            continue
        search = _Search(launch.env["PATH"], [launch.cwd or "."], sources=purpose == "prepare")
        for words, stage in zip(pipeline, launch.stages, strict=True):
            program = stage.argv[-len(words)]
            if cell.cwd:
                arguments = [*stage.argv[1 - len(words) or len(stage.argv) :]]
                found = search.scan([fill(words[0]), *arguments, *map(fill, cell.env.values())])
                yield from ((w, p) for w, p in found if not p.startswith(str(executor.scratch)))
            elif os.path.isfile(program):
                yield words[0], program


@dataclass
class _Search:
    path: str
    folders: list[str]  # its own, and those that it changes to
    sources: bool  # also count what a compiler reads
    _read: set[str] = field(default_factory=set)

    def scan(self, texts: list[str], depth: int = 0) -> Iterator[tuple[str, str]]:
        previous = ""
        for word in (word for text in texts for word in _words(text)):
            if previous == "cd":
                folder = os.path.join(self.folders[0], os.path.expanduser(word))
                self.folders += [folder] * (os.path.isdir(folder) and folder not in self.folders)
            for path in self._lead(word, previous):
                yield word, path
                if path in self._read:
                    continue
                self._read.add(path)
                if depth < _MAX_DEPTH and (script := _script(path, previous)):
                    yield from self.scan([script], depth + 1)
            if word == "-m" or not word.startswith("-"):
                previous = os.path.basename(word)

    def _lead(self, word: str, previous: str) -> Iterator[str]:
        """The programs and scripts that a word can mean."""
        name = os.path.expanduser(word)
        names = [name]
        if previous == "-m":
            module = name.replace(".", "/")
            names = [f"{module}.py", f"{module}/__main__.py"]
        read = bool(_SHELL.fullmatch(previous) or _INTERPRETER.fullmatch(previous))
        for folder in self.folders:
            if program := which(name, self.path, folder):
                yield program
                continue
            for path in (os.path.normpath(os.path.join(folder, each)) for each in names):
                source = _SOURCE.fullmatch(path) or (self.sources and _COMPILED.fullmatch(path))
                if (read or source) and os.path.isfile(path):
                    yield path


def _words(text: str) -> Iterator[str]:
    """The text as one word, and then its words: a quoted one may be a path, or another script."""
    if "\0" in text:
        return
    yield text
    for single, double, bare in _WORD.findall(_OUTPUT.sub("", text)):
        if bare and bare != text:
            yield bare
        elif single or double:
            yield from _words(single or double)


def _script(path: str, previous: str) -> str:
    """All of a shell script without its comments; of another script, its interpreter's line."""
    try:
        with open(path, "rb") as file:
            head = file.read(_MAX_SCRIPT)
    except OSError:
        return ""
    first, _, rest = os.fsdecode(head).partition("\n") if b"\0" not in head else ("", "", "")
    interpreter = first[2:] if first.startswith("#!") else ""
    if _SHELL.fullmatch(previous) or path.endswith(".sh") or re.search(r"sh\b", interpreter):
        return interpreter + re.sub(r"(?m)^\s*#.*", "", f"\n{first}\n{rest}")
    return interpreter


def _sha256(path: str) -> str | None:
    try:
        status = os.stat(path)
        return _digest(path, status.st_ino, status.st_size, status.st_ctime_ns)
    except OSError:
        return None


@functools.cache
def _digest(path: str, *_version: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
