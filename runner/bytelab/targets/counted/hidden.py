"""Counts what a count of instructions hides: work whose cost is not in its instructions."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from bytelab.targets.counted.counter import Block, Part, Site
from bytelab.targets.counted.symbols import Symbols

_PREFIX = "(?:26|2e|36|3e|6[4-7]|f[23]|4.)"
# lfence, mfence, sfence, serialize, and smp_mb(), which is a locked addition of 0 to the stack.
_BARRIER = re.compile("0fae(e[89a-f]|f.)|0f01e8|f0(48)?83(0424|4424..)00")
# An exchange with memory is locked without the prefix.
_LOCKED = re.compile(f"{_PREFIX}*(f0|8[67][0-9ab]).*")
_SWITCH = "__switch_to_asm"
# Functions that lock, wait or copy for whoever calls them, so that their name alone says little.
_HELPER = re.compile(
    r"_*(raw_(spin|read|write)_|queued_|pv_|mutex_|rwsem_|(down|up)(_|$)|percpu_(down|up)_"
    r"|lockref_|refcount_|atomic_|switch_to|(io_|preempt_)?schedule|cond_resched"
    r"|rep_(movs|stos)_|mem(cpy|move|set)|(copy|clear)_(page|user|from_|to_)|simple_copy_"
    r"|x86_indirect_|srso_)"
)


class Hidden:
    """For one boot. Few of its blocks have anything to count, so each is looked at once."""

    def __init__(self, symbols: Symbols) -> None:
        self.symbols = symbols
        self._each_run = functools.cache(self._events_in)

    def totals(self, part: Part) -> dict[str, int]:
        """By their names among a sample's metrics."""
        totals = dict.fromkeys(("locked", "barriers", "switches"), 0)
        for block, counts in part.by_block.items():
            for kind, _ in self._each_run(block):
                totals[kind] += counts.executions
        return totals | {"misaligned_bytes": part.kernel.misaligned_bytes}

    def by_place(self, sites: Iterable[Site]) -> dict[str, dict[str, int]]:
        """The same counts and the bulk bytes, each by where it arose."""
        places: dict[str, Counter[str]] = defaultdict(Counter)
        for calls, block, counts in sites:
            if not (self._each_run(block) or counts.bulk_bytes):
                continue
            events = [(kind, address, counts.executions) for kind, address in self._each_run(block)]
            events.append(("bulk_bytes", block.last_address, counts.bulk_bytes))
            events.append(("misaligned_bytes", block.last_address, counts.misaligned_bytes))
            for kind, address, amount in events:
                if amount:
                    stack = [*map(self.symbols.function, (*calls, address))]
                    places[kind][_place(stack)] += amount
        return {kind: dict(sorted(places[kind].items())) for kind in sorted(places)}

    def _events_in(self, block: Block) -> list[tuple[str, int]]:
        """What each run of the block counts as, and at which address."""
        events = [
            (kind, block.addresses[n]) for n, kind in enumerate(map(_kind_of, block.code)) if kind
        ]
        is_switch = block.address in self.symbols.addresses(_SWITCH)
        return [*events, ("switches", block.address)] if is_switch else events


@functools.cache
def _kind_of(code: str) -> str:
    if _BARRIER.fullmatch(code):
        return "barriers"
    return "locked" if _LOCKED.fullmatch(code) else ""


def _place(stack: Sequence[str]) -> str:
    """The innermost function, with the nearest caller that is no helper if it is one itself."""
    leaf = stack[-1]
    owner = next((name for name in reversed(stack) if not _HELPER.match(name)), leaf)
    return owner if leaf in (owner, _SWITCH) else f"{leaf} in {owner}"
