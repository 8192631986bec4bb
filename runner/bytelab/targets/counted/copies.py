"""Sums up the sizes and alignments of the kernel's copies, as facts of a sample.

The counter sees a copy as one `rep movs`. Linux makes all its copies of variable size that way
only on a CPU with FSRM, so such a guest is given that flag.
"""

from collections.abc import Callable, Sequence

from bytelab.targets.counted.counter import Copies, Part
from bytelab.targets.counted.symbols import Symbols
from bytelab_analysis.model import Params

# What the kernel copies with where it does without FSRM.
_LOOPS = ("memcpy_orig", "rep_movs_alternative", "copy_user_short_string")
_PAGE = 4096
_SHARES: dict[str, Callable[[Copies], bool]] = {
    "under_256": lambda kind: kind.size < 256,
    "under_1k": lambda kind: kind.size < 1024,
    "of_4k": lambda kind: kind.size == _PAGE,
    "over_4k": lambda kind: kind.size > _PAGE,
    "aligned": lambda kind: kind.aligned,
    "with_user": lambda kind: kind.with_user,
}


def why_copies_are_hidden(parts: Sequence[Part], symbols: Symbols) -> str:
    ran = {symbols.function(block.address) for part in parts for block in part.by_block}
    if loops := sorted(ran.intersection(_LOOPS)):
        return (
            f"this kernel copies in {loops[0]}, where the counter sees no sizes; "
            "use one that takes rep movsb on a CPU with FSRM, such as stock"
        )
    return ""


def copy_facts(part: Part) -> Params:
    """Shares are percentages of the copies, but for the last, which is of their bytes."""
    if not (count := sum(kind.number for kind in part.copies)):
        return {"copies": 0}
    facts: Params = {"copies": count}
    for name, test in _SHARES.items():
        facts[f"percent_{name}"] = _percent(sum(k.number for k in part.copies if test(k)), count)
    small = sum(kind.bytes for kind in part.copies if _SHARES["under_1k"](kind))
    facts["percent_of_bytes_under_1k"] = _percent(small, sum(kind.bytes for kind in part.copies))
    return facts


def _percent(part: int, whole: int) -> float:
    """Rounded down, so that a share never passes a limit that it is short of."""
    return part * 1000 // whole / 10
