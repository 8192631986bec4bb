"""What the processes of a watched run did, from the keeper's notes (tools/keeper/watch.h).

Every path here is this machine's own, with its links resolved. A run keeps only a Footprint.
"""

import os
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from functools import partial

_KERNELS_OWN = re.compile(r"/(proc|sys|dev(?!/shm/))(/|$)")
_NO_SETTING = re.compile(r"/proc/(self|thread-self|\d+)/|/dev/(null|zero|full|u?random|tty|pt)")
# Any program may ask these for a name, or send them a log line.
_SYSTEM_SERVICE = re.compile(r"port 53$|/dev/log|(/var)?/run/(nscd|systemd|avahi)|/var/lib/sss/")
# Toolchains keep these about their own use, on every run.
_BOOKKEEPING = re.compile(r"/go/telemetry/|/\.(global|package)-cache|/hsperfdata_")
_BYTECODE = re.compile(r"/__pycache__/([^/]+?)\.[^/]*\.pyc$")
_INTERPRETER = re.compile(
    r"((ba|da|z|k|fi|tcl)?sh|busybox|python|pypy|perl|ruby|php|lua(jit)?|node|deno|bun|julia|R)[\d.]*"
)
_SOURCE = re.compile(
    r"\.(py|sh|bash|zsh|[cm]?js|ts|rb|p[lm]|php|lua|awk|sed|jq|R|jl|tcl|jar|class)$"
)
_MAX_LINKS = 40
_TIMESTAMP_TICK_NS = 20_000_000  # a file's times come from a clock that may lag by this

Table = dict[str, set[str]]
_table = partial(defaultdict[str, set[str]], set)


@dataclass
class Trace:
    """What one or more runs did. In the fields' comments, "it" is the run."""

    executed: set[str] = field(default_factory=set)  # programs, and scripts that began with #!
    read: set[str] = field(default_factory=set)  # what was there before, and not its own output
    looked: set[str] = field(default_factory=set)  # asked about, sought in vain, or a link passed
    listed: set[str] = field(default_factory=set)  # folders that it opened
    written: set[str] = field(default_factory=set)  # replaced, changed or removed
    appended: set[str] = field(default_factory=set)
    made: set[str] = field(default_factory=set)  # files and folders that did not exist before
    bound: set[str] = field(default_factory=set)  # sockets, also where the address was taken
    connected: set[str] = field(default_factory=set)  # sockets and named pipes
    settings: set[str] = field(default_factory=set)  # what it changed outside any file
    unseen: set[str] = field(default_factory=set)  # why some of what it did may be missing here
    hindered: set[str] = field(default_factory=set)  # why it cannot work while it is watched
    spoilt: set[str] = field(default_factory=set)  # why being watched may have changed its output
    # Each of these has, for every path or name, the programs concerned.
    mapped: Table = field(default_factory=_table)
    preloaded: Table = field(default_factory=_table)  # an entry of LD_PRELOAD, loaded or not
    searched: Table = field(default_factory=_table)  # a folder of LD_LIBRARY_PATH
    operands: Table = field(default_factory=_table)  # a first argument that is no option
    fenced: Table = field(default_factory=_table)  # what a build was stopped from changing

    def add(self, other: "Trace") -> None:
        """Takes in a run that followed this one."""
        own_output = self.written - self.read
        for name in (each.name for each in fields(self)):
            ours, theirs = getattr(self, name), getattr(other, name)
            if isinstance(ours, dict):
                for key, programs in theirs.items():
                    ours[key] |= programs
            else:
                ours |= theirs - own_output if name in ("read", "looked") else theirs

    @property
    def changed(self) -> set[str]:
        return self.written | self.appended

    @property
    def needs(self) -> set[str]:
        """The paths at which a change could alter what the run does."""
        return self.read | self.looked | self.executed | self.mapped.keys()

    @property
    def daemons(self) -> set[str]:
        """The servers that the run talked to, but did not start."""
        return self.connected - self.bound - self.made

    @property
    def scripts(self) -> set[str]:
        """The files that an interpreter ran. Python's bytecode stands for its source."""
        sources = {_BYTECODE.sub(r"/\1.py", path) for path in self.read}
        return {path for path in sources if _SOURCE.search(path)} | {
            path
            for path, programs in self.operands.items()
            if path in self.read
            and any(_INTERPRETER.fullmatch(os.path.basename(p)) for p in programs)
        }

    @property
    def code(self) -> set[str]:
        return self.executed | self.mapped.keys() | self.scripts


def unseen(reason: str) -> Trace:
    return Trace(unseen={reason})


def is_under(path: str, folder: object) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def read_notes(notes: bytes, began_ns: int) -> Trace:
    """Makes the trace of a run that has only just ended. `began_ns` is on CLOCK_MONOTONIC."""
    trace, links = Trace(), _Links()
    began = time.time_ns() - (time.monotonic_ns() - began_ns) - _TIMESTAMP_TICK_NS
    tables = {"map": trace.mapped, "search": trace.searched, "operand": trace.operands}
    uses = {"read": trace.read, "update": trace.read, "look": trace.looked, "list": trace.listed}
    for kind, subject, program in split_notes(notes):
        if kind in ("unseen", "hindered"):
            trace.unseen.add(subject)
            if kind == "hindered":
                trace.hindered.add(subject)
        elif kind == "spoilt":
            trace.spoilt.add(subject)
        elif kind == "outside" or (kind, subject) == ("bind", "netlink"):
            trace.settings.add(subject or "another process, or the system")
        elif kind in ("bind", "connect"):
            if not _SYSTEM_SERVICE.match(subject) and subject != "netlink":
                (trace.bound if kind == "bind" else trace.connected).add(links.socket(subject))
        elif kind in ("preload", "fenced"):
            (trace.preloaded if kind == "preload" else trace.fenced)[subject].add(program)
        elif _KERNELS_OWN.match(subject):
            if kind in ("write", "append", "update") and not _NO_SETTING.match(subject):
                trace.settings.add(subject)
        elif _BOOKKEEPING.search(subject):
            continue
        elif kind in tables:
            tables[kind][links.resolve(subject)].add(program)
        elif kind in ("exec", "via"):
            path = links.resolve(subject)
            if kind == "exec":
                trace.executed.add(path)
        elif kind in uses:
            path = links.resolve(subject) if kind == "look" else subject
            if path not in trace.written and path not in trace.made:
                uses[kind].add(path)
            if kind == "update" and _changed_since(path, began):
                trace.written.add(path)
        elif kind in ("new", "write", "append"):
            {"new": trace.made, "write": trace.written, "append": trace.appended}[kind].add(subject)
    trace.looked |= links.passed - trace.made
    temporary = {path for path in trace.made if not os.path.lexists(path)}
    trace.looked |= set(map(os.path.dirname, temporary)) - trace.made  # it needs their folders
    for paths in (trace.made, trace.written, trace.appended, trace.looked, trace.executed):
        paths -= temporary
    return trace


def split_notes(notes: bytes) -> Iterator[tuple[str, str, str]]:
    """Yields each note's kind, subject and detail. A note that was cut short is left out."""
    texts = iter(os.fsdecode(notes).split("\0")[:-1])
    return zip(texts, texts, texts, strict=False)


def _changed_since(path: str, moment_ns: int) -> bool:
    """Whether a file did change, as a database is opened for writing even to be read."""
    try:
        return os.stat(path).st_ctime_ns >= moment_ns
    except OSError:
        return True


class _Links:
    """Resolves paths as realpath does, and remembers the links that it passed."""

    def __init__(self) -> None:
        self.passed: set[str] = set()
        self._folders = {"/": "/", "": "/"}

    def socket(self, address: str) -> str:
        return self.resolve(address) if address.startswith("/") else address

    def resolve(self, path: str, depth: int = 0) -> str:
        folder, _, name = path.rpartition("/")
        if folder not in self._folders:
            here = "/"
            for part in folder.split("/"):
                here = self._step(here, part, depth)
            self._folders[folder] = here
        return self._step(self._folders[folder], name, depth)

    def _step(self, folder: str, name: str, depth: int) -> str:
        path = os.path.normpath(os.path.join(folder, name))
        if depth > _MAX_LINKS or _KERNELS_OWN.match(path):
            return path
        try:
            target = os.readlink(path)
        except OSError:
            return path
        self.passed.add(path)
        return self.resolve(os.path.join(folder, target), depth + 1)
