"""Pairs the functions of two builds, and finds the instructions that differ in each pair."""

import difflib
import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from bytelab.kernels.code.layout import Span
from bytelab.kernels.code.program import Instruction, Program

# Beyond these, as between two releases of Linux, the largest functions count as changed as a whole.
_MOST_BYTES = 3 << 20
_MOST_PAIRS = 25_000_000  # of the instructions of one function, which difflib may have to try

_Range = tuple[int, int]
_Pair = tuple[Span, Span]


@dataclass(frozen=True)
class Change:
    """A function's changed instructions, as [start, end) offsets from its symbol in each build.

    Static functions that share a name share a Change. `which` then says of each, for either build
    and in the order of their addresses, whether it changed.
    """

    before: list[_Range]
    after: list[_Range]
    which: tuple[list[bool], list[bool]] = field(default=([], []), compare=False)


def changed_functions(base: Program, head: Program) -> dict[str, Change]:
    """Raises BinutilsError."""
    pairs: list[_Pair] = []
    whole: list[tuple[Span | None, Span | None]] = []
    for old, new in _candidates(base.fingerprints(), head.fingerprints()):
        if old and new:
            pairs.append((old, new))
        else:
            whole.append((old, new))
    pairs.sort(key=_size)
    affordable = sum(total <= _MOST_BYTES for total in itertools.accumulate(map(_size, pairs)))
    pairs, whole = pairs[:affordable], whole + pairs[affordable:]

    olds = base.disassemble([old for old, _ in pairs])
    news = head.disassemble([new for _, new in pairs])
    diffs = [_Diff(old.name, *sides) for (old, _), *sides in zip(pairs, olds, news, strict=True)]
    counterparts: defaultdict[str, set[_Range]] = defaultdict(set)
    for diff in diffs:
        counterparts[diff.name].update(diff.counterparts())

    before: dict[Span, list[_Range]] = {}
    after: dict[Span, list[_Range]] = {}
    for old, new in whole:
        for ranges, function in ((before, old), (after, new)):
            if function:
                ranges[function] = [(0, function.end - function.start)]
    for (old, new), diff in zip(pairs, diffs, strict=True):
        before[old], after[new] = diff.changed(counterparts)
    names = {function.name for side in (before, after) for function in side if side[function]}
    return {
        name: _change(
            [before.get(function, []) for function in base.namesakes(name)],
            [after.get(function, []) for function in head.namesakes(name)],
        )
        for name in sorted(names)
    }


def _change(before: list[list[_Range]], after: list[list[_Range]]) -> Change:
    """Each side has the changed ranges of every function of one name."""
    old, new = (_merged(itertools.chain(*side)) for side in (before, after))
    return Change(old, new, ([*map(bool, before)], [*map(bool, after)]))


def _size(pair: _Pair) -> int:
    return max(function.end - function.start for function in pair)


def _candidates(
    base: Mapping[Span, Hashable], head: Mapping[Span, Hashable]
) -> Iterator[tuple[Span | None, Span | None]]:
    """Yields the functions that have no equal on the other side, paired by name and source file."""
    unmatched: defaultdict[Hashable, list[Span]] = defaultdict(list)
    for function, fingerprint in base.items():
        unmatched[function.name, fingerprint].append(function)
    sides: defaultdict[str, tuple[list[Span], list[Span]]] = defaultdict(lambda: ([], []))
    for function, fingerprint in head.items():
        if equals := unmatched.get((function.name, fingerprint)):
            equals.pop(0)
        else:
            sides[function.name][1].append(function)
    for function in sorted(itertools.chain(*unmatched.values())):
        sides[function.name][0].append(function)
    for olds, news in sides.values():
        yield from itertools.zip_longest(*(sorted(s, key=lambda f: f.file) for s in (olds, news)))


class _Diff:
    def __init__(self, name: str, old: Sequence[Instruction], new: Sequence[Instruction]) -> None:
        self.name, self._old, self._new = name, old, new
        self._matches = _matches(*([each.meaning.what for each in side] for side in (old, new)))

    def counterparts(self) -> Iterator[_Range]:
        """Yields the offsets at which a jump of each build arrives at the same point."""
        following = ((i + 1, j + 1) for i, j in self._matches)
        for i, j in itertools.chain([(0, 0)], self._matches, following):
            if i < len(self._old) and j < len(self._new):
                yield self._old[i].start, self._new[j].start

    def changed(self, counterparts: Mapping[str, set[_Range]]) -> tuple[list[_Range], list[_Range]]:
        same = [
            (i, j)
            for i, j in self._matches
            if all(
                (old, new) in counterparts[name] if name in counterparts else old == new
                for (name, old), (_, new) in zip(
                    self._old[i].meaning.landings, self._new[j].meaning.landings, strict=False
                )
            )
        ]
        return _others(self._old, {i for i, _ in same}), _others(self._new, {j for _, j in same})


def _matches(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[tuple[int, int]]:
    """The indices of the items that are the same in both, in order."""
    lead = _common(old, new)
    tail = _common(old[lead:][::-1], new[lead:][::-1])
    middles = old[lead : len(old) - tail], new[lead : len(new) - tail]
    blocks = [(0, 0, lead)]
    if len(middles[0]) * len(middles[1]) <= _MOST_PAIRS:
        matcher = difflib.SequenceMatcher(None, *middles, autojunk=False)
        blocks += [(lead + i, lead + j, size) for i, j, size in matcher.get_matching_blocks()]
    blocks.append((len(old) - tail, len(new) - tail, tail))
    return [(i + step, j + step) for i, j, size in blocks for step in range(size)]


def _common(old: Sequence[Hashable], new: Sequence[Hashable]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


def _others(instructions: Sequence[Instruction], same: set[int]) -> list[_Range]:
    return [(each.start, each.end) for at, each in enumerate(instructions) if at not in same]


def _merged(ranges: Iterable[_Range]) -> list[_Range]:
    merged: list[_Range] = []
    for start, end in sorted(ranges):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged
