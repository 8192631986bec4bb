"""Makes and applies the diff between two sources, whatever the user has told git."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from bytelab.git import run_git
from bytelab_analysis.errors import InputError

_DEBIANS_RULE = b"\n/*\n"  # its source ignores everything, for the sake of its packaging

Files = Mapping[str, tuple[str, bytes]]  # each path's mode, as git spells it, and content


def make_diff(before: Files, after: Files) -> bytes:
    """For `git apply`. It has new and binary files, links and modes, and no author or message."""
    with _empty_repository() as repository:
        stream = b"".join([*_commit("before", before), *_commit("after", after)])
        _git(repository, "fast-import", "--quiet", stdin=stream)
        return _git(repository, "diff-tree", "-p", "--binary", "--no-renames", "before", "after")


def apply_diff(diff: bytes, tree: Path) -> None:
    """Git refuses a path that leaves the tree, whether by `..` or through a link."""
    with _empty_repository() as repository:
        _git(tree, *_over(repository), "apply", "--whitespace=nowarn", stdin=diff)


def ignored(rules: Iterable[tuple[str, bytes]], names: Iterable[str]) -> set[str]:
    """Those of the names that `rules`, a tree's .gitignore files, match."""
    asked = b"".join(os.fsencode(f"./{name}\0") for name in names)
    with _empty_repository() as repository:
        (tree := repository / "tree").mkdir()
        for name, content in rules:
            if ".." not in Path(name).parts:
                (tree / name).parent.mkdir(parents=True, exist_ok=True)
                (tree / name).write_bytes(content.replace(_DEBIANS_RULE, b"\n"))
        words = (*_over(repository), "check-ignore", "--no-index", "-z", "--stdin")
        found = run_git(tree, *words, stdin=asked, env=_unconfigured()).stdout
    return {name.removeprefix("./") for name in os.fsdecode(found).split("\0")[:-1]}


def _commit(branch: str, files: Files) -> Iterator[bytes]:
    yield f"commit refs/heads/{branch}\ncommitter <> 0 +0000\ndata 0\n".encode()
    for name, (mode, content) in files.items():
        quoted = "".join(f"\\{byte:03o}" for byte in os.fsencode(name))
        yield f'M {mode} inline "{quoted}"\ndata {len(content)}\n'.encode() + content + b"\n"


@contextlib.contextmanager
def _empty_repository() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="bytelab-") as folder:
        _git(Path(folder), "init", "--quiet", "--bare", "--template=")
        # A tree's own attributes would have git convert its files.
        Path(folder, "info").mkdir()
        Path(folder, "info/attributes").write_text("* -text -ident !working-tree-encoding\n")
        yield Path(folder)


def _over(repository: Path) -> tuple[str, ...]:
    """Inside another repository, git would take a diff's paths to be from the top of that one."""
    return f"--git-dir={repository}", "--work-tree=."


def _unconfigured() -> dict[str, str]:
    return {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1"}


def _git(folder: Path, *words: str, stdin: bytes = b"") -> bytes:
    done = run_git(folder, *words, stdin=stdin, env=_unconfigured())
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise InputError(f"git cannot use the kernel's diff: {reason!r}")
    return done.stdout
