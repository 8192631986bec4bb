"""What a repository's git folder adds to its commits when they are checked out.

A clone has none of it: filters and line ends, private attributes, keys, tags and replace refs.
"""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path

from bytelab.revisions.git.calls import ask_git

_CONVERSION = re.compile(
    r"filter\..*|core\.(autocrlf|eol|safecrlf|symlinks|attributesfile|checkroundtripencoding"
    r"|usereplacerefs)"
)
# LFS needs these settings to fetch a file. They can hold passwords, so they are not stored.
_NETWORK = re.compile(r"(lfs|url|http|credential)\..*|remote\..*\.(lfs)?url|core\.sshcommand")
# These describe the user's own repository. Any other section may be read by a filter.
_NOT_FOR_A_CLONE = re.compile(
    r"(core|extensions|include|includeif|remote|branch|submodule|index|splitindex|sparse|feature"
    r"|gc|maintenance|fetch|push|checkout|worktree|hook|alias|user|gpg|sendemail|imap)\..*"
)
_GITS_OWN = re.compile(
    r"[A-Z_]+|objects|refs|reftable|packed-refs|logs|index|sharedindex\..*|config|config\.worktree"
    r"|info|hooks|modules|worktrees|commondir|gitdir|shallow|branches|remotes|description|lfs"
    r"|rr-cache|rebase-.*|sequencer|gc\..*|fsmonitor.*|.*\.lock"
)
_PRIVATE_FILES = ("info/attributes", "info/grafts")
_RELATIVE_PATH = re.compile(r"""(?<![^\s'"=<(;|&])(?<!> )[\w.][\w./+-]*""")
_WORK_TREE_LINK = ".git/origin"
_SMALL = 1 << 20  # the size of what is copied unasked, such as a filter's key


class Checkout:
    def __init__(self, folder: Path, is_work_tree: bool = True) -> None:
        """`folder` is a work tree, or else the git folder of a submodule that has none."""
        self._folder, self._is_work_tree = folder, is_work_tree

    @cached_property
    def identity(self) -> str:
        """A text that changes whenever the same commit would give other files."""
        settings = {k: v for k, v in self._settings.items() if _CONVERSION.fullmatch(k)}
        files = [self._common / name for name in _PRIVATE_FILES]
        files += [Path(settings.get("core.attributesfile", os.devnull))]
        contents = [file.read_bytes() for file in files if file.is_file()]
        return ascii((settings, contents, self.refs("refs/replace")))

    @property
    def network_settings(self) -> dict[str, str]:
        """LFS finds the user's files through the alternates, and keeps its own in the clone."""
        found = {k: v for _, k, v in self._config if _NETWORK.fullmatch(k)}
        if storage := found.get("lfs.storage"):
            found["lfs.storage"] = str(self._common / storage)
        return found

    def refs(self, *prefixes: str) -> bytes:
        """Lists the refs under some prefixes, as the lines of a packed-refs file."""
        listed = self._git("for-each-ref", "--format=%(objectname) %(refname)", *prefixes)
        return os.fsencode(f"{listed}\n") if listed else b""

    def give_to(self, clone: Path, env: Mapping[str, str]) -> None:
        for key, value in self._settings.items():
            if re.fullmatch(r"filter\..*\.(smudge|clean|process)", key):
                value = _RELATIVE_PATH.sub(lambda word: self._reachable(word[0], clone), value)
            ask_git(clone, "config", "--replace-all", "--", key, value, env=env)
        for source, name in self._files():
            copy = clone / ".git" / name
            copy.parent.mkdir(exist_ok=True)
            if source.is_dir():
                shutil.copytree(source, copy, dirs_exist_ok=True, ignore=_special_files)
            elif source.is_file():
                shutil.copy(source, copy)

    def _files(self) -> Iterator[tuple[Path, str]]:
        """Filters keep keys and stores in the git folder, under names of their own."""
        yield from ((self._common / name, name) for name in _PRIVATE_FILES)
        filters = " ".join(f"{k} {v}" for k, v in self._settings.items() if k.startswith("filter."))
        own = Path(self._git("rev-parse", "--absolute-git-dir"))
        for folder in dict.fromkeys([self._common, own]) if filters else []:
            for entry in sorted(folder.iterdir()):
                if not _GITS_OWN.fullmatch(entry.name) and (
                    entry.name in filters or _is_small(entry)
                ):
                    yield entry, entry.name

    def _reachable(self, word: str, clone: Path) -> str:
        """A filter's script may be ignored by git, or come later in the checkout than its files."""
        is_file = self._is_work_tree and os.path.isfile(self._folder / word)
        if not is_file or not re.search("[./]", word) or word.startswith((".git/", "./.git/")):
            return word
        with contextlib.suppress(FileExistsError):
            (clone / _WORK_TREE_LINK).symlink_to(self._folder)
        return f"{_WORK_TREE_LINK}/{word}"

    @cached_property
    def _settings(self) -> dict[str, str]:
        """The settings for a clone, global ones too: an `includeIf` may not apply to its folder."""
        settings = {}
        for scope, key, value in self._config:
            own = scope in ("local", "worktree") and not _NOT_FOR_A_CLONE.fullmatch(key)
            if _CONVERSION.fullmatch(key) or (own and not _NETWORK.fullmatch(key)):
                settings[key] = value
        if attributes := settings.get("core.attributesfile"):
            settings["core.attributesfile"] = str(self._folder / os.path.expanduser(attributes))
        return settings

    @cached_property
    def _config(self) -> list[tuple[str, str, str]]:
        """Each setting's scope, key and value, with the includes followed. The last one holds."""
        fields = self._git("config", "--list", "--show-scope", "-z").split("\0")
        entries = (entry.partition("\n") for entry in fields[1::2])
        return [
            (scope, key, value if has_value else "true")
            for scope, (key, has_value, value) in zip(fields[:-1:2], entries, strict=True)
        ]

    @cached_property
    def _common(self) -> Path:
        return self._folder / self._git("rev-parse", "--git-common-dir")

    def _git(self, *words: str) -> str:
        located = () if self._is_work_tree else ("--git-dir=.", "--work-tree=.")
        return ask_git(self._folder, *located, *words)


def _is_small(path: Path) -> bool:
    total = 0
    for file in path.rglob("*") if path.is_dir() else [path]:
        if (total := total + file.lstat().st_size) > _SMALL:
            return False
    return True


def _special_files(folder: str, names: list[str]) -> list[str]:
    """Sockets, pipes and broken links cannot be copied."""
    paths = (Path(folder, name) for name in names)
    return [path.name for path in paths if not (path.is_file() or path.is_dir())]
