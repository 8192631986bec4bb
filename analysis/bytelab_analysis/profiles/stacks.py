"""Weighted stacks, and the shares that can be read from them."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property

from bytelab_analysis.perf.folded import Weight, clean_frame, parse_folded_line, whole_scale
from bytelab_analysis.profiles.categories import CATEGORIES, Category, categorise, function_name

Stack = tuple[str, ...]  # from the root to the leaf

# A frame with no symbol is named after its file, as [libc.so.6], or is [unknown].
_UNNAMED = re.compile(r"\[[^\]]*\](_\[k\])?|0x[0-9a-f]+")


@dataclass(frozen=True)
class Stacks:
    """Shares are from 0 to 1, and all 0 when there are no stacks: check `total` first."""

    weights: Mapping[Stack, int]

    @classmethod
    def from_folded(cls, lines: Iterable[str]) -> "Stacks":
        """A line that is not a folded stack raises ValueError."""
        weights: defaultdict[Stack, Weight] = defaultdict(int)
        for frames, weight in filter(None, map(parse_folded_line, lines)):
            weights[tuple(sys.intern(clean_frame(frame)) for frame in frames)] += weight
        scale = whole_scale(weights.values())
        return cls(+Counter({stack: round(weight * scale) for stack, weight in weights.items()}))

    def folded(self) -> list[str]:
        return sorted(f"{';'.join(stack)} {weight}" for stack, weight in self.weights.items())

    @cached_property
    def total(self) -> int:
        return sum(self.weights.values())

    def _share(self, wanted: Callable[[Stack], object]) -> float:
        return sum(w for stack, w in self.weights.items() if wanted(stack)) / (self.total or 1)

    @cached_property
    def unknown_share(self) -> float:
        """This is the share of the stacks whose innermost function has no name."""
        return self._share(lambda stack: _UNNAMED.fullmatch(stack[-1]))

    def under(self, function: str) -> "Stacks":
        """Keeps the stacks through a function, given as a regular expression for its whole name.

        `(anon_)?pipe_write` covers old and new kernels. Suffixes such as .isra.0 are ignored.
        """
        pattern = re.compile(function)
        is_it = cache(lambda frame: bool(pattern.fullmatch(function_name(frame))))
        return Stacks({stack: w for stack, w in self.weights.items() if any(map(is_it, stack))})

    def share_under(self, function: str) -> float:
        return self.under(function).total / (self.total or 1)

    def own_share(self, function: str) -> float:
        """Returns the share spent in a function's own code, without what it calls."""
        return self._share(lambda stack: re.fullmatch(function, function_name(stack[-1])))

    @cached_property
    def categories(self) -> dict[Category, float]:
        """Every category, in the order of CATEGORIES. The shares add up to 1."""
        sums = dict.fromkeys(CATEGORIES, 0)
        for stack, weight in self.weights.items():
            sums[categorise(stack)] += weight
        return {category: weight / (self.total or 1) for category, weight in sums.items()}

    @cached_property
    def own_shares(self) -> dict[str, float]:
        """Gives each function's share without what it calls, the largest first."""
        own: Counter[str] = Counter()
        for stack, weight in self.weights.items():
            own[function_name(stack[-1])] += weight
        ranked = sorted(own.items(), key=lambda entry: (-entry[1], entry[0]))
        return {name: weight / self.total for name, weight in ranked}

    def top_functions(self, count: int) -> list[tuple[str, float]]:
        """Returns the functions that spend the most in their own code, with their shares."""
        return list(self.own_shares.items())[:count]
