"""A counted guest's root, kept so that a reviewer can boot the very same bytes.

Counts depend on all that a guest did before: another Python, or a longer path, leaves the kernel's
allocators in another state. So only the same root gives the same counts.
"""

import contextlib
import hashlib
import io
import os
import pickle
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast

import msgspec

from bytelab.install.flake import store_dir
from bytelab.install.lab import cache_dir, programs_dir
from bytelab.privacy import home, redact, scrub
from bytelab.privacy.files import FileJudge
from bytelab.targets.counted import kept
from bytelab.targets.counted.files import Files
from bytelab.targets.counted.initramfs import Member, ending, members, write_members
from bytelab.targets.counted.programs import ALWAYS_EMPTY, PYTHON, agent_files
from bytelab.targets.guest.disks import agent_command
from bytelab.targets.guest.protocol import ORDERS, CountCells
from bytelab_analysis.files.atomic import replacing
from bytelab_analysis.rundir import read_json, write_json

_RECORD = "kernels/guests.json"  # in a run
_PACKAGED = ("/usr/bin/", "/usr/sbin/", "/usr/lib/", "/usr/share/")
_ACCOUNTS = ("/etc/passwd", "/etc/group")
_OF_A_PERSON = re.compile(rb"^[^:\n]*:[^:\n]*:([1-9]\d{3}|[1-5]\d{4}|\d{6,}):.*\n?", re.MULTILINE)
_OF_THE_SYSTEM = re.compile(r"/(usr|s?bin|lib\w*|etc|dev|proc|sys)(/|$)")

T = TypeVar("T")


@dataclass(frozen=True)
class Root:
    """What a run records of one. Its pieces, one after the other, are the guest's initramfs."""

    pieces: list[Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]] = field(
        default_factory=list
    )
    private: str = ""  # why it has no pieces


def key_of(orders: CountCells) -> str:
    """Names a boot by its place in the plan, which is the same on every machine."""
    cells = [cell.id for cell in orders.cells]
    place = cells, orders.space.name, orders.rounds, orders.tick_ns, bool(orders.mkfs)
    return hashlib.sha256(repr((*place, orders.inspect)).encode()).hexdigest()[:16]


def make_root(files: Files, orders: CountCells) -> tuple[list[bytes], str]:
    """Returns its pieces, of which all boots share the first, and why they cannot be shared."""
    init = os.fsencode(f"#!/bin/sh\n{agent_command(str(PYTHON), 'counting')}\n")
    agent = list(members(Files(agent_files())))
    packed = {member.name for member in agent}
    rest = [_without_people(member) for member in members(files) if member.name not in packed]
    is_users = any(cell.is_users for cell in orders.cells)
    mask = _HomeMask()
    if mask.would_break(orders, agent + rest, rest if is_users else []):
        private = "one of them names the home folder"
    else:
        orders, init = mask.value(orders), mask.value(init)
        private = next(_why_private(rest, is_users, repr(orders)), "")
        agent, rest = mask.value((agent, rest))
    made = ending({"init": init, ORDERS: _pickled(orders)})
    return [write_members(agent), write_members(rest + made)], private


def keep_root(pieces: Sequence[bytes], private: str) -> Root:
    if private:
        return Root(private=private)
    root = Root([hashlib.sha256(piece).hexdigest() for piece in pieces])
    with contextlib.suppress(OSError):  # the cache may be full or read-only
        for path, piece in zip(map(kept_piece, root.pieces), pieces, strict=True):
            path.parent.mkdir(exist_ok=True)
            if not (path.is_file() and path.stat().st_size == len(piece)):
                with replacing(path) as draft:
                    draft.write_bytes(piece)
            path.touch()
        kept.evict(path.parent)
    return root


def kept_piece(sha256: str) -> Path:
    return cache_dir() / "guests" / sha256


def read_roots(run: Path) -> dict[str, Root]:
    return read_json(run / _RECORD, dict[str, Root]) if (run / _RECORD).is_file() else {}


def record_roots(run: Path, roots: dict[str, Root]) -> None:
    (run / _RECORD).parent.mkdir(exist_ok=True)
    write_json(run / _RECORD, dict(sorted((read_roots(run) | roots).items())))


class _HomeMask:
    """Spells the home folder's name as x's. It keeps its length, so programs stay valid."""

    def __init__(self) -> None:
        self._homes = [
            path
            for path in sorted({home.home(), home.real_home()}, key=len, reverse=True)
            if path[:1] == "/" and Path(path) not in ALWAYS_EMPTY and not _OF_THE_SYSTEM.match(path)
        ]
        self._patterns = [self._pattern(os.fsencode(path)) for path in self._homes]

    @staticmethod
    def _pattern(path: bytes) -> re.Pattern[bytes]:
        """A home such as /root is also the end of other paths, such as /proc/self/root."""
        literal = re.escape(path)
        begins = rb"(?<![\w.-]%s)" % literal if path.count(b"/") == 1 else b""
        return re.compile(literal + begins + rb"(?![\w.-])")

    def value(self, value: T) -> T:
        """A copy in which every text is masked, however deep it lies."""
        masked: Any = value
        if isinstance(value, str):
            masked = os.fsdecode(self._bytes(os.fsencode(value)))
        elif isinstance(value, bytes):
            masked = self._bytes(value)
        elif isinstance(value, list | tuple):
            masked = type(value)(map(self.value, value))
        elif isinstance(value, dict):
            masked = dict(map(self.value, value.items()))
        elif is_dataclass(masked) and not isinstance(masked, type):
            masked = replace(
                masked, **{f.name: self.value(getattr(masked, f.name)) for f in fields(masked)}
            )
        return cast(T, masked)

    def would_break(self, orders: CountCells, packed: list[Member], users: list[Member]) -> bool:
        """A user's data is never changed, and a path may lead there by another way."""
        data = (m.content for m in users if not (m.is_link or m.is_program or m.name in _ACCOUNTS))
        links = [os.fsdecode(member.content) for member in packed if member.is_link]
        names = {os.path.basename(path) for path in self._homes}
        relative = (link.split("/") for link in links if not link.startswith("/"))
        elsewhere = (
            path
            for path in (*links, *(member.name for member in packed))
            if not f"{path}/".startswith(tuple(f"{each}/" for each in self._homes))
        )
        return (
            any(self._bytes(content) != content for content in data)
            or any(self.value(text) != text for text in (repr(orders.cells), *elsewhere))
            or any(names.intersection(parts) for parts in relative)
        )

    def _bytes(self, content: bytes) -> bytes:
        def masked(match: re.Match[bytes]) -> bytes:
            parent, _, name = match[0].rpartition(b"/")
            return parent + b"/" + b"x" * len(name)

        for pattern in self._patterns:
            content = pattern.sub(masked, content)
        return content


def _without_people(member: Member) -> Member:
    """bash and others look up their user, who is root here, so the system's accounts do."""
    if member.name not in _ACCOUNTS or member.is_link:
        return member
    accounts = _OF_A_PERSON.sub(b"", member.content)
    if member.name == "/etc/group":  # whose last field lists its members
        accounts = re.sub(rb"[^:\n]*$", b"", accounts, flags=re.MULTILINE)
    return replace(member, content=accounts)


def _why_private(packed: list[Member], is_users: bool, orders: str) -> Iterator[str]:
    """Packaged libraries hold test keys, and the lab's own programs may lie in a dot-folder."""
    if redact(orders) != orders:
        yield "a cell is given a secret"
    judge = FileJudge(member.name for member in packed if member.is_link and is_users)
    public = (*_PACKAGED, store_dir(), f"{programs_dir()}/", f"{sys.base_prefix}/lib/")
    for member in packed:
        is_public = member.name.startswith(public) or member.name in _ACCOUNTS
        if member.is_folder or member.is_link or is_public:
            continue
        by_name = is_users and judge.by_name(member.name)
        if by_name or (member.content and judge.by_content(member.name)):
            yield f"{scrub(member.name)} looks private"


def _pickled(orders: CountCells) -> bytes:
    """Equal orders give equal bytes, whichever of their parts happen to be one object."""
    pickler = pickle.Pickler(stream := io.BytesIO())
    pickler.fast = True
    pickler.dump(orders)
    return stream.getvalue()
