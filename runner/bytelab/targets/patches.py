"""What the later kernels of a run changed in the code of its first."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from bytelab.kernels.catalogue import Kernel
from bytelab.kernels.patch import Change, find_patch


class ChangedCode(NamedTuple):
    """In one build of one function."""

    name: str
    ranges: Sequence[tuple[int, int]]  # [start, end) offsets
    which: Sequence[bool] = ()  # of the functions with that name, by address


class Patches:
    def __init__(self, kernels: Mapping[str, Kernel]) -> None:
        self._kernels, self._base = kernels, next(iter(kernels))

    def described(self, target: str) -> dict[str, list[str]]:
        """For the target's entry in the manifest."""
        return {"changed_functions": sorted(self._known[target])} if target in self._known else {}

    def changed_code(self, target: str) -> list[ChangedCode] | None:
        """In that target's own build; for the first, all that any patch changed."""
        if target in self._known:
            return [ChangedCode(n, c.after, c.which[1]) for n, c in self._known[target].items()]
        if target != self._base or not self._known:
            return None
        changes = (each for patch in self._known.values() for each in patch.items())
        return [ChangedCode(name, change.before, change.which[0]) for name, change in changes]

    @cached_property
    def _known(self) -> dict[str, dict[str, Change]]:
        (_, base), *later = self._kernels.items()
        found = {name: find_patch(base, kernel) for name, kernel in later}
        return {name: patch for name, patch in found.items() if patch is not None}
