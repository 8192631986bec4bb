"""Copying in user space far more than was ever read or written."""

import mmap
from collections.abc import Iterator

from bytelab.explain.accounting.account import Account
from bytelab.explain.copying import within_copies
from bytelab.explain.detectors.base import Detector
from bytelab.explain.findings import Lead, amount
from bytelab_analysis.units import format_time

_FEWEST_SAMPLES = 8
_LEAST_SHARE = 0.25  # of the samples in user code
_FAR_MORE = 4  # copies of every byte that was moved
_ALLOCATING = ("mmap", "munmap", "mremap", "madvise", "brk")
_ADVICE = (
    "Stop copying the whole for each part: collect the parts and join them once, grow a buffer by "
    "doubling it, and keep an offset instead of moving the rest to the front."
)
_FIXES = {
    "C": "double the capacity in realloc, and advance a pointer in place of memmove",
    "Rust": "extend one Vec, and use a VecDeque or a slice in place of drain or remove(0)",
    "Python": "append to a list and join it once, and slice a memoryview",
    "Go": "use a bytes.Buffer or strings.Builder in place of +=",
    "JavaScript": "push the chunks, and call Buffer.concat once",
}


class UserCopy(Detector):
    """A copy is known by its instructions, since the C library's memcpy seldom has a symbol."""

    kind = "user-copy"
    fixes = _FIXES

    def leads(self) -> Iterator[Lead]:
        worst: dict[str, Lead] = {}
        for account in sorted(self._accounts.all, key=lambda account: account.cpu_ns):
            if lead := self._judge(account):
                worst[account.program] = lead
        return iter(worst.values())

    def _judge(self, account: Account) -> Lead | None:
        samples = sum(spot.samples for spot in account.spots.values())
        copying = within_copies([*account.spots.values()]) if samples >= _FEWEST_SAMPLES else []
        hits = sum(spot.samples for spot in copying)
        if hits < max(_FEWEST_SAMPLES, _LEAST_SHARE * samples):
            return None
        # The samples fall on page faults too, and a copy's fresh destination takes them.
        copy_ns = (
            hits / samples * (account.times.of("user") + account.times["kernel", "page faults"])
        )
        moved = account.bytes_read + account.bytes_written + account.bytes_mapped
        costs = self._machine.costs
        needed_ns = moved * costs["copy"] + account.bytes_mapped / mmap.PAGESIZE * costs["fault"]
        if copy_ns < _FAR_MORE * needed_ns:
            return None
        evidence = (
            f"{hits / samples:.0%} of its own code's time, {format_time(copy_ns)}, went to "
            f"copying memory. It read, wrote and mapped {amount(moved)}, which takes "
            f"{format_time(needed_ns)} to copy once."
        )
        sited = max(copying, key=lambda spot: (bool(spot.site), spot.samples))
        allocating_ns = account.times.of("kernel", *_ALLOCATING)  # for the copies' destinations
        loss_ns = round(copy_ns + allocating_ns * hits / samples - needed_ns)
        return Lead(self.kind, account.program, evidence, loss_ns, sited.site, _ADVICE)
