"""What a counted guest sees of itself. The first boot of each kernel tells, before it counts."""

import base64
import zlib
from functools import cached_property

import msgspec

from bytelab.targets.counted.boot import Boot, Boots
from bytelab.targets.counted.symbols import Symbols
from bytelab.targets.guest.facts import Facts, require_as_asked


class Inspection:
    def __init__(self, boot: Boot, boots: Boots) -> None:
        self._boot, self._boots = boot, boots

    @cached_property
    def facts(self) -> Facts:
        """Raises GuestLost."""
        self._boots.wait_for(self._boot, facts_only=True)
        if self._boot.lost and not self._boot.facts:
            raise self._boot.lost
        facts = msgspec.convert(self._boot.facts, Facts)
        require_as_asked(self._boot.kernel, facts)
        return facts

    @cached_property
    def symbols(self) -> Symbols:
        return Symbols(zlib.decompress(base64.b64decode(self.facts.kallsyms)).decode())
