#!/usr/bin/env python3
"""Writes FizzBuzz to stdout, as fast as Python's standard library can.

No line is handled by the interpreter. The layout repeats every 15 lines, so one slice assignment
with a step sets one digit of every 15th number. Text is rewritten in place in a ring of three
slots, where mostly one digit of each number changes, and is sent by vmsplice.
"""

import argparse
import contextlib
import fcntl
import itertools
import mmap
import os
import select
import stat
from collections.abc import Iterator

import workload
import workload_pipes as pipes
from workload_pipes import HUGE_PAGE

SUFFIX_DIGITS = 5
BATCH_LINES = 10**SUFFIX_DIGITS
CYCLE_LINES = 15
SLOT_BYTES = 338 << 12  # a batch of 20-digit numbers, in whole pages
FRESH_BYTES = 3 * HUGE_PAGE
WORDS = (
    {0: b"FizzBuzz\n"} | dict.fromkeys((3, 6, 9, 12), b"Fizz\n") | dict.fromkeys((5, 10), b"Buzz\n")
)
# COLUMNS[k][n] is the digit of n that stands for 10**k.
COLUMNS = [
    b"".join(b"%d" % digit * 10**k for digit in range(10)) * 10 ** (SUFFIX_DIGITS - 1 - k)
    for k in range(SUFFIX_DIGITS)
]


def batches(first: int, end: int) -> Iterator[range]:
    """No batch spans a change in the number of digits."""
    while first < end:
        batch = range(
            first, min(end, 10 ** len(str(first)), first - first % BATCH_LINES + BATCH_LINES)
        )
        yield batch
        first = batch.stop


class Slot:
    """Memory for one batch at a time, which is `text[start:end]` of its buffer."""

    def __init__(self, buffer: pipes.Buffer, start: int) -> None:
        self.start = self.end = start
        self.position = 0  # the stream must have left the pipe up to here before it is refilled
        self._memory, self._base = buffer.mapping, buffer.start + start
        self._lines = range(0)
        self._numbers: list[tuple[int, int]] = []  # in a cycle: each one's line, and where it ends
        self._period = 0

    def fill(self, lines: range) -> None:
        old, new = str(self._lines.start), str(lines.start)
        whole = len(self._lines) == len(lines) == BATCH_LINES
        if whole and len(old) == len(new) and (lines.start - self._lines.start) % 3 == 0:
            for k in range(SUFFIX_DIGITS, len(new)):
                if old[-1 - k] != new[-1 - k]:
                    self._stamp(k, new[-1 - k].encode())
        else:
            self._format(lines)
        self._lines = lines

    def _format(self, lines: range) -> None:
        """Repeats the first 15 lines, and then puts the last five digits right."""
        cycle = [WORDS.get(n % CYCLE_LINES) or b"%d\n" % n for n in lines[:CYCLE_LINES]]
        ends = [*itertools.accumulate(map(len, cycle))]
        self._numbers = [(i, end - 1) for i, end in enumerate(ends) if cycle[i][:1].isdigit()]
        self._period = ends[-1]
        cycles, rest = divmod(len(lines), CYCLE_LINES)
        text = b"".join(cycle) * cycles + b"".join(cycle[:rest])
        self.end = self.start + len(text)
        self._memory[self._base : self._base + len(text)] = text
        first = lines.start % BATCH_LINES
        for k, column in enumerate(COLUMNS[: len(str(lines.start))]):
            for line, end in self._numbers:
                self._set(end - 1 - k, column[first + line : first + len(lines) : CYCLE_LINES])

    def _stamp(self, k: int, digit: bytes) -> None:
        """Sets the digit that stands for 10**k in every number of a whole batch."""
        cycles, rest = divmod(BATCH_LINES, CYCLE_LINES)
        fewer, more = digit * cycles, digit * (cycles + 1)
        for line, end in self._numbers:
            self._set(end - 1 - k, more if line < rest else fewer)

    def _set(self, place: int, digits: bytes) -> None:
        at = self._base + place
        self._memory[at : at + len(digits) * self._period : self._period] = digits


class Output:
    """Stdout. Anything but a pipe gets write()."""

    def __init__(self, mode: str) -> None:
        self.mode = mode if stat.S_ISFIFO(os.fstat(1).st_mode) else "write"
        with contextlib.suppress(OSError):  # a smaller pipe is only slower
            fcntl.fcntl(1, fcntl.F_SETPIPE_SZ, max(1 << 20, fcntl.fcntl(1, fcntl.F_GETPIPE_SZ)))
        self._sent = self._taken = self._used = 0
        self._fresh = pipes.Buffer(FRESH_BYTES, huge=True)

    def await_taken(self, position: int) -> None:
        """No event says how much has been read, so a slow reader is polled."""
        while self._taken < position:
            self._taken = self._sent - pipes.queued(1)
            if self._taken < position and self._poll(0, 1):
                raise BrokenPipeError

    def send(self, buffer: pipes.Buffer, slot: Slot) -> None:
        if self.mode == "write":
            self._write(buffer.view[slot.start : slot.end])
        elif self.mode == "safe":
            self._lend_a_copy(buffer.view[slot.start : slot.end])
        else:
            # Asked after a send, the pipe would not answer until the reader had emptied it.
            self._taken = self._sent - pipes.queued(1)
            self._lend(buffer, slot.start, slot.end)
            slot.position = self._sent

    def _poll(self, events: int, ms: int) -> bool:
        poller = select.poll()
        poller.register(1, events)
        return bool(poller.poll(ms))

    def _write(self, text: memoryview) -> None:
        while text:
            try:
                text = text[os.write(1, text) :]
            except BlockingIOError:
                self._poll(select.POLLOUT, -1)

    def _lend(self, buffer: pipes.Buffer, start: int, end: int) -> None:
        self._sent += end - start
        while start < end:
            if (moved := buffer.vmsplice(1, start, end)) < 0:
                self._poll(select.POLLOUT, -1)
            else:
                start += moved

    def _lend_a_copy(self, text: memoryview) -> None:
        """The copy goes to pages that are new, and never changed once they are lent."""
        fresh = self._fresh
        while text:
            if self._used % HUGE_PAGE == 0:
                self._used %= FRESH_BYTES
                fresh.mapping.madvise(mmap.MADV_DONTNEED, fresh.start + self._used, HUGE_PAGE)
            start, length = self._used, min(len(text), HUGE_PAGE - self._used % HUGE_PAGE)
            self._used += length
            fresh.view[start : self._used], text = text[:length], text[length:]
            self._lend(fresh, start, self._used)


def generate(first: int, end: int, output: Output) -> None:
    buffer = pipes.Buffer(3 * SLOT_BYTES, huge=True)
    slots = [Slot(buffer, start) for start in range(0, 3 * SLOT_BYTES, SLOT_BYTES)]
    for lines, slot in zip(batches(first, end), itertools.cycle(slots)):
        output.await_taken(slot.position)
        slot.fill(lines)
        output.send(buffer, slot)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument(
        "--mode",
        choices=["safe", "reuse", "write"],
        default="safe",
        help="safe (default) is right through any consumer; reuse is the fastest, but right only "
        "for a reader that copies or discards; write uses write()",
    )
    parser.add_argument("--start", type=workload.size, default=1, help="the first number")
    parser.add_argument("--lines", type=workload.size, help="how many lines (default: no end)")
    options = parser.parse_args()
    end = 2**64 - 1 if options.lines is None else options.start + options.lines
    if options.start > 2**63 or end >= 2**64:
        parser.error("--start must be at most 2^63, and the last number below 2^64")
    call = "write"
    try:
        output = Output(options.mode)
        call = "write" if output.mode == "write" else "vmsplice"
        generate(options.start, end, output)
    except BrokenPipeError:
        pass
    except OSError as error:
        pipes.fail_splicing(call, error)


if __name__ == "__main__":
    main()
