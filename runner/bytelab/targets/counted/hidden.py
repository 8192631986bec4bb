"""Counts what a count of instructions hides: work whose cost is not in its instructions."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from bytelab.targets.counted.counter import Block, Counts, Part, Site
from bytelab.targets.counted.symbols import Symbols

_KINDS = ("locked", "barriers", "switches", "misaligned_bytes")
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


def hidden_counts(part: Part, symbols: Symbols) -> dict[str, int]:
    """The kernel's totals, by their names among a sample's metrics."""
    totals = dict.fromkeys(_KINDS, 0)
    for block, counts in part.by_block.items():
        for kind, _, amount in _events(block, counts, symbols):
            if kind in totals:
                totals[kind] += amount
    return totals


def by_place(sites: Iterable[Site], symbols: Symbols) -> dict[str, dict[str, int]]:
    """The same counts and the bulk bytes, each by where it arose."""
    places: dict[str, Counter[str]] = defaultdict(Counter)
    for calls, block, counts in sites:
        for kind, address, amount in _events(block, counts, symbols):
            places[kind][_place([*map(symbols.function, (*calls, address))])] += amount
    return {kind: dict(sorted(places[kind].items())) for kind in sorted(places)}


def _events(block: Block, counts: Counts, symbols: Symbols) -> Iterator[tuple[str, int, int]]:
    """Yields what was counted, at which address, and how much of it."""
    if counts.executions:
        for index, code in enumerate(block.code):
            if kind := _kind_of(code):
                yield kind, block.addresses[index], counts.executions
        if block.address in symbols.addresses(_SWITCH):
            yield "switches", block.address, counts.executions
    if counts.bulk_bytes:
        yield "bulk_bytes", block.addresses[-1], counts.bulk_bytes
    if counts.misaligned_bytes:
        yield "misaligned_bytes", block.addresses[-1], counts.misaligned_bytes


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
