"""What a commit or a tree of Linux holds, told by git's object ids so that few files are read.

The same content gives the same digest as a commit, as a work tree and as a plain folder.
"""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec

from bytelab.git import git, run_git
from bytelab.kernels import store
from bytelab.kernels.kbuild import BuildError
from bytelab.kernels.sources import LANDMARKS, members
from bytelab_analysis.errors import InputError
from bytelab_analysis.rundir import PLAN, SAMPLES

LINK, PROGRAM, _FILE = "120000", "100755", "100644"
_FILES_A_CALL = 2000
# A partial clone would otherwise fetch what it lacks, into the user's repository.
_NO_FETCHING = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}


@dataclass(frozen=True)
class Snapshot:
    root: Path
    files: Mapping[str, str]  # each path's "MODE ID", as git spells them
    on_disk: frozenset[str] = frozenset()  # the paths whose content git does not hold
    algorithm: str = "sha1"
    commit: str = ""  # the one that it is, or that its uncommitted changes are on

    @cached_property
    def digest(self) -> str:
        listing = "".join(f"{self.files[name]} {name}\0" for name in sorted(self.files))
        return hashlib.sha256(os.fsencode(listing)).hexdigest()

    def read(self, names: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        """Yields each of these paths with its content."""
        in_git = []
        for name in names:
            if name not in self.on_disk:
                in_git.append(name)
                continue
            entry, content = _read(self.root / name, self.algorithm)
            if entry != self.files[name]:
                raise BuildError(f"{self.root} changed while it was being read; build again")
            yield name, content
        for start in range(0, len(in_git), _FILES_A_CALL):
            yield from self._blobs(in_git[start : start + _FILES_A_CALL])

    def _blobs(self, names: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        ids = "".join(f"{self.files[name].split()[1]}\n" for name in names)
        env = {**os.environ, **_NO_FETCHING}
        output = run_git(self.root, "cat-file", "--batch", stdin=ids.encode(), env=env).stdout
        at = 0
        for name in names:
            start = output.find(b"\n", at) + 1
            size = output[at:start].rpartition(b" ")[2].strip()
            if not size.isdigit() or start + int(size) >= len(output):
                raise InputError(f"{self.root}: git lacks the content of {name}; use a full clone")
            yield name, output[start : start + int(size)]
            at = start + int(size) + 1


def of_commit(repository: Path, commit: str) -> Snapshot:
    files = committed(repository, commit)
    _require_linux(repository, files.__contains__)
    return Snapshot(
        repository, files, algorithm=_algorithm(repository), commit=commit_id(repository, commit)
    )


def of_tree(tree: Path) -> Snapshot:
    """Every file, less what git ignores: a developer's tree may hold a build of its own."""
    _require_linux(tree, lambda name: (tree / name).is_file())
    if not (tree / ".git").exists():
        files = hash_folder(tree, "sha1")
        return Snapshot(tree, files, frozenset(files))
    algorithm, head = _algorithm(tree), commit_id(tree, "HEAD")
    files = committed(tree, head) if head else {}
    changed = _maybe_changed(tree)
    if commit_id(tree, "HEAD") != head:
        raise BuildError(f"{tree} changed while it was being read; build again")
    on_disk = {n: _read(tree / n, algorithm)[0] for n in changed if _is_file(tree, n)}
    files = {name: entry for name, entry in files.items() if name not in changed}
    return Snapshot(tree, files | on_disk, frozenset(on_disk), algorithm, head)


def of_tarball(tarball: Path, sha256: str, algorithm: str) -> dict[str, str]:
    """What `Snapshot.files` would hold for it. Finding out takes a while, so it is kept."""
    kept = store.store_dir() / "listings" / f"{sha256}-{algorithm}"
    if not kept.is_dir():
        files = {
            name: _entry(LINK if member.issym() else _mode(member.mode), content, algorithm)
            for name, member, content in members(tarball)
        }
        store.publish({"files": msgspec.msgpack.encode(files)}, kept)
    return msgspec.msgpack.decode((kept / "files").read_bytes(), type=dict[str, str])


def commit_id(repository: Path, name: str) -> str:
    """Empty if the repository has no such commit."""
    words = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
    return run_git(repository, *words, env={**os.environ, **_NO_FETCHING}).stdout.decode().strip()


def hash_folder(folder: Path, algorithm: str) -> dict[str, str]:
    """Reads every file, and returns what `Snapshot.files` would hold for it."""
    names = [
        os.path.join(parent, name)
        for parent, subfolders, files in os.walk(folder)
        for name in files + [s for s in subfolders if os.path.islink(os.path.join(parent, s))]
    ]
    return {os.path.relpath(name, folder): _read(Path(name), algorithm)[0] for name in names}


def committed(repository: Path, commit: str) -> dict[str, str]:
    listed = _listing(repository, "ls-tree", "-r", "--full-tree", "--end-of-options", commit)
    rows = (row.partition("\t") for row in listed)
    return {name: about.replace(" blob", "") for about, _, name in rows if " blob" in about}


def _maybe_changed(tree: Path) -> set[str]:
    """The paths at which the work tree may differ from HEAD, but for the lab's own runs."""
    status = _listing(tree, "status", "--porcelain", "--no-renames", "-uall", "--ignore-submodules")
    paths = {row[3:] for row in status}
    runs = [path.removesuffix(SAMPLES) for path in paths if path.endswith(f"/{SAMPLES}")]
    in_a_run = tuple(folder for folder in runs if (tree / folder / PLAN).is_file())
    # `git status` passes over files that are marked assume-unchanged or skip-worktree. Those that a
    # sparse checkout leaves out are not deleted. Expanding a sparse index would write objects.
    is_sparse = git(tree, "config", "--type=bool", "index.sparse") == b"true\n"
    for row in _listing(tree, "ls-files", "-v", *(["--sparse"] if is_sparse else [])):
        if row[0] != "H" and (row[0] not in "Ss" or os.path.lexists(tree / row[2:])):
            paths.add(row[2:])
    return {path for path in paths if not path.startswith(in_a_run)}


def _is_file(tree: Path, name: str) -> bool:
    path = tree / name
    behind_a_link = any((tree / folder).is_symlink() for folder in Path(name).parents[:-1])
    return not behind_a_link and (path.is_symlink() or path.is_file())


def _read(path: Path, algorithm: str) -> tuple[str, bytes]:
    if path.is_symlink():
        mode, content = LINK, os.fsencode(os.readlink(path))
    else:
        mode, content = _mode(path.stat().st_mode), path.read_bytes()
    return _entry(mode, content, algorithm), content


def _mode(permissions: int) -> str:
    return PROGRAM if permissions & 0o100 else _FILE


def _entry(mode: str, content: bytes, algorithm: str) -> str:
    blob = hashlib.new(algorithm, b"blob %d\0" % len(content))
    blob.update(content)
    return f"{mode} {blob.hexdigest()}"


def _require_linux(root: Path, has: Callable[[str], bool]) -> None:
    if not all(map(has, LANDMARKS)):
        raise InputError(f"{root}: not the top of a Linux tree, which has {', '.join(LANDMARKS)}")


def _algorithm(repository: Path) -> str:
    named = git(repository, "rev-parse", "--show-object-format")
    return "sha256" if named == b"sha256\n" else "sha1"


def _listing(repository: Path, command: str, *words: str) -> list[str]:
    done = run_git(repository, command, "-z", *words, env={**os.environ, **_NO_FETCHING})
    if done.returncode:
        reason = os.fsdecode(done.stderr).strip()
        raise InputError(f"{repository}: git cannot list its files: {reason}")
    return os.fsdecode(done.stdout).split("\0")[:-1]
