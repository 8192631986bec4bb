"""Turns the output of `strace -f -e raw=all`, which is numbers alone, into events."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_HEX = r"(?:0x[0-9a-f]{1,16}|0)\b"
_TOKEN = re.compile(
    rf"""^(?:\[pid\ +(?P<tid>\d{{1,10}})\]\ )?
         (?: (?P<entered>\w+)\((?P<args>{_HEX}(?:,\ {_HEX}){{0,5}})
           | <\.\.\.\ (?P<resumed>\w+)\ resumed>
           | (?P<gone>\+\+\+\ (?:exited|killed
               |superseded\ by\ execve\ in\ pid\ (?P<heir>\d{{1,10}}))) )
       | \)\ +=\ (?: (?P<value>{_HEX}) | (?:-1|\?)\ (?P<error>E[A-Z0-9_]+) | \? )
       | ^\S*strace:\ (?: Process\ (?P<born>\d{{1,10}})\ attached | (?P<complaint>.*) )""",
    re.VERBOSE | re.MULTILINE | re.ASCII,
)
_MAX_ARGS = 6


@dataclass(slots=True)
class Call:
    """Yielded twice: as it is entered, and as it returns."""

    tid: int  # 0 if strace did not say
    name: str
    args: tuple[int, ...]  # padded with zeros to six
    returned: bool = False
    value: int = 0
    error: str = ""  # such as EPERM


@dataclass(frozen=True)
class Gone:
    tid: int


class Parser:
    """Takes text in the pieces that strace writes: it flushes each half of a call."""

    def __init__(self) -> None:
        self.complaint = ""  # the last thing that strace itself had to say
        self._pending: dict[int, Call | None] = {}  # of every living thread
        self._current = 0

    @property
    def threads(self) -> list[int]:
        """Those that strace has named, and that have not ended."""
        return [tid for tid in self._pending if tid]

    def feed(self, text: str) -> Iterator[Call | Gone]:
        for token in _TOKEN.finditer(text):
            tid, entered, args, resumed, gone, heir, value, error, born, complaint = token.groups()
            if entered or resumed or gone:
                self._current = int(tid) if tid else self._sole_thread()
            if entered:
                numbers = [int(arg, 16) for arg in args.split(", ")]
                numbers += [0] * (_MAX_ARGS - len(numbers))
                call = self._pending[self._current] = Call(self._current, entered, tuple(numbers))
                yield call
            elif gone:
                # A thread that execs takes over the leader's number, and both are as good as new.
                for ended in (self._current, int(heir)) if heir else (self._current,):
                    self._pending.pop(ended, None)
                    yield Gone(ended)
            elif born:  # by its first call it may be alone, and so have no number
                self._pending.setdefault(int(born), None)
            elif complaint is not None:
                self.complaint = complaint
            elif not resumed and (begun := self._pending.get(self._current)):
                self._pending[self._current] = None
                if value or error:  # otherwise the thread died inside the call
                    number = int(value or "0", 16)
                    yield Call(begun.tid, begun.name, begun.args, True, number, error or "")

    def _sole_thread(self) -> int:
        """strace leaves the number out while it follows only one."""
        threads = self.threads
        return threads[0] if len(threads) == 1 else 0
