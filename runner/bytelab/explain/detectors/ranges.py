"""A set of addresses, kept as a bounded number of ranges."""

from bisect import bisect_left, bisect_right

MAX_RANGES = 4096


class Ranges:
    def __init__(self) -> None:
        self._edges: list[int] = []  # start, end, start, end, ... in order

    def add(self, start: int, size: int) -> None:
        self._set(start, start + size, inside=True)

    def remove(self, start: int, size: int) -> int:
        """Returns how many of these addresses were in the set."""
        end = start + size
        first, last = bisect_right(self._edges, start), bisect_left(self._edges, end)
        cuts = [start] * (first % 2) + self._edges[first:last] + [end] * (last % 2)
        self._set(start, end, inside=False)
        return sum(cuts[1::2]) - sum(cuts[::2]) if size else 0

    def _set(self, start: int, end: int, inside: bool) -> None:
        """Beyond the bound, the lowest range is forgotten."""
        if start == end:
            return
        first, last = bisect_left(self._edges, start), bisect_right(self._edges, end)
        self._edges[first:last] = [start] * (first % 2 != inside) + [end] * (last % 2 != inside)
        if len(self._edges) > 2 * MAX_RANGES:
            del self._edges[:2]
