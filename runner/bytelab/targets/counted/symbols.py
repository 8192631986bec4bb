"""The names of a counted kernel's functions, from its /proc/kallsyms."""

import bisect
import functools
import re
from collections import Counter

from bytelab.targets.counted.counter import Block

_UNKNOWN = "[unknown]"
_ENDS = ("_etext", "_einittext")  # past them lies code that the kernel made while it ran


class Symbols:
    def __init__(self, kallsyms: str) -> None:
        names: dict[int, str] = {}
        self._addresses: dict[str, list[int]] = {}
        for digits, name in re.findall(r"^(\w+) [tTwW] (\S+)", kallsyms, re.MULTILINE):
            # Of the names of one address, the kernel lists the most telling first.
            names.setdefault(address := int(digits, 16), _UNKNOWN if name in _ENDS else name)
            self._addresses.setdefault(name, []).append(address)
        self._starts, self._names = zip(*sorted({0: _UNKNOWN, **names}.items()), strict=True)
        self.function = functools.cache(lambda address: self.locate(address)[0])

    def locate(self, address: int) -> tuple[str, int]:
        """Returns the function that holds the address, and the offset in it."""
        index = bisect.bisect_right(self._starts, address) - 1
        return self._names[index], address - self._starts[index]

    def addresses(self, name: str) -> list[int]:
        """Where the functions of that name start. Static functions can share one."""
        return self._addresses.get(name, [])

    def functions_in(self, block: Block) -> dict[str, int]:
        """How many of a block's instructions each has. Assembly can run on into the next one."""
        first, last = self.function(block.address), self.function(block.last_address)
        if first == last:
            return {first: len(block.code)}
        return Counter(map(self.function, block.addresses))
