"""Finds a source that a reviewer can get, and what a kernel's source changed in it."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from bytelab.git import git
from bytelab.kernels import snapshot, sources
from bytelab.kernels.diff import Files, ignored, make_diff
from bytelab.kernels.recipe import UPSTREAM, Base, Recipe
from bytelab.kernels.snapshot import Snapshot
from bytelab.privacy import redactor
from bytelab.privacy.files import private_by_name
from bytelab_analysis.errors import InputError

_RELEASE = re.compile(r"refs/tags/v\d+(\.\d+){1,2}(-rc\d+)?")
_MAIN_BRANCH = re.compile(r"refs/remotes/[^/]+/(HEAD|master|main)")
_STABLE = "https://git.kernel.org/pub/scm/linux/kernel/git/stable/linux.git"  # has every release
# More changed files than these make another release, and no patch.
_MOST_FILES, _MOST_FILES_FROM_PACKAGE = 20_000, 1_000
_MOST_UNCOMMITTED_BYTES = 1 << 20  # of a new file; a larger one is a profile, a log or an archive
_KEY = re.compile(rb"^-----BEGIN [A-Z ]*PRIVATE KEY", re.MULTILINE)


@dataclass(frozen=True)
class _Candidate:
    base: Base
    files: Mapping[str, str]  # as in a Snapshot
    read: Callable[[Iterable[str]], Iterable[tuple[str, bytes]]]
    most_files: int = _MOST_FILES


def trace_source(source: Snapshot | Path) -> tuple[Recipe, bytes]:
    """The part of its recipe that says where a tree or a tarball came from, and the diff."""
    if isinstance(source, Path):
        return Recipe(sources.as_base(source)), b""
    for candidate in _candidates(source):
        changed = {name for name, _ in candidate.files.items() ^ source.files.items()}
        if (
            candidate.base.tarball
        ):  # an import leaves such files out, and a build in place adds some
            added_or_gone = candidate.files.keys() ^ source.files.keys()
            committed = source.files.keys() - source.on_disk
            rules = source.read(n for n in source.files if f"/{n}".endswith("/.gitignore"))
            changed -= ignored(rules, added_or_gone - committed)
        if len(changed) <= candidate.most_files:
            try:
                return _from(candidate, source, sorted(changed))
            except InputError:  # a partial clone may lack the base's files
                continue
    gap = "no release or commit was found near its source, so it has no diff"
    return Recipe(commit=source.commit, gaps=[gap]), b""


def _from(candidate: _Candidate, source: Snapshot, changed: list[str]) -> tuple[Recipe, bytes]:
    before = _with_modes(
        candidate.files, candidate.read(n for n in changed if n in candidate.files)
    )
    after = _with_modes(source.files, source.read(n for n in changed if n in source.files))
    left_out = set(_unfit_to_share(after, source.on_disk - before.keys()))
    sides = ({n: file for n, file in side.items() if n not in left_out} for side in (before, after))
    gap = f"its diff leaves out files that are large or look private: {', '.join(sorted(left_out))}"
    return Recipe(candidate.base, source.commit, gaps=[gap] if left_out else []), make_diff(*sides)


def _with_modes(files: Mapping[str, str], contents: Iterable[tuple[str, bytes]]) -> Files:
    return {name: (files[name].split()[0], content) for name, content in contents}


def _unfit_to_share(files: Files, untracked: frozenset[str]) -> Iterator[str]:
    """A diff has a binary file in compressed form, in which nothing can be replaced later."""
    redact = redactor()
    for name, (_, content) in files.items():
        is_hidden = "/." in f"/{name}" or bool(private_by_name(f"/{name}"))
        is_stray = name in untracked and (is_hidden or len(content) > _MOST_UNCOMMITTED_BYTES)
        binary = os.fsdecode(content) if b"\0" in content and not is_stray else ""
        if is_stray or _KEY.search(content) or redact(binary) != binary:
            yield name


def _candidates(source: Snapshot) -> Iterator[_Candidate]:
    """First those that anyone can get. A remote that is not upstream may be a private fork."""
    refs = _refs(source.root) if source.commit else {}
    releases = [ref for ref in refs if _RELEASE.fullmatch(ref)]
    signed = [ref for ref in releases if refs[ref]]
    published = {_STABLE: signed}
    for remote, url in _upstream_remotes(source.root).items() if refs else ():
        tracked = [ref for ref in refs if ref.startswith(f"refs/remotes/{remote}/")]
        published[url] = published.get(url, []) + tracked
    if nearest := _below(source, [ref for some in published.values() for ref in some]):
        urls = (url for url, some in published.items() if _below(source, some) == nearest)
        yield _of_commit(source, nearest, next(urls, ""))
    if packaged := _packaged(source):
        yield packaged
    remote_refs = [ref for ref in refs if ref.startswith("refs/remotes/")]
    for some in (releases, list(filter(_MAIN_BRANCH.fullmatch, refs)), remote_refs):
        if commit := _below(source, some):
            yield _of_commit(source, commit)
    if source.commit:
        roots = _lines(source.root, "rev-list", "--first-parent", "--max-parents=0", source.commit)
        yield from (_of_commit(source, commit) for commit in (*roots, source.commit))


def _refs(repository: Path) -> dict[str, bool]:
    """Its tags and remote-tracking branches, each with whether it is signed."""
    spelling = "--format=%(refname) %(if)%(contents:signature)%(then)signed%(end)"
    rows = _lines(repository, "for-each-ref", spelling, "refs/tags", "refs/remotes")
    return {ref: bool(signed) for ref, _, signed in (row.partition(" ") for row in rows)}


def _upstream_remotes(repository: Path) -> dict[str, str]:
    rows = _lines(repository, "config", "--get-regexp", r"^remote\..*\.url$")
    urls = {
        key.removeprefix("remote.").removesuffix(".url"): re.sub(r"^git://", "https://", url)
        for key, _, url in (row.partition(" ") for row in rows)
    }
    return {remote: url for remote, url in urls.items() if re.fullmatch(UPSTREAM, url)}


def _below(source: Snapshot, refs: list[str]) -> str:
    """The newest commit in the source's history that one of the refs has too."""
    return "".join(_lines(source.root, "merge-base", source.commit, *refs)) if refs else ""


def _of_commit(source: Snapshot, commit: str, url: str = "") -> _Candidate:
    base = replace(source, files=snapshot.committed(source.root, commit), on_disk=frozenset())
    return _Candidate(Base(commit, url), base.files, base.read)


def _packaged(source: Snapshot) -> _Candidate | None:
    """Debian's tarball of the same series, from which a tree without history may have come."""
    makefile = dict(source.read(["Makefile"]))["Makefile"].decode(errors="replace")
    series = re.search(r"^VERSION = (\d+)\nPATCHLEVEL = (\d+)$", makefile, re.MULTILINE)
    if not series or not (tarball := sources.packaged_source(".".join(series.groups()))).is_file():
        return None
    base = sources.as_base(tarball)
    files = snapshot.of_tarball(tarball, base.sha256, source.algorithm)

    def read(names: Iterable[str]) -> Iterable[tuple[str, bytes]]:
        wanted = set(names)
        try:  # much quicker, where the tarball was imported into git
            return list(replace(source, files=files, on_disk=frozenset()).read(wanted))
        except InputError:
            return [(name, content) for name, _, content in sources.members(tarball, wanted)]

    return _Candidate(base, files, read, _MOST_FILES_FROM_PACKAGE)


def _lines(repository: Path, *words: str) -> list[str]:
    return os.fsdecode(git(repository, *words) or b"").splitlines()
