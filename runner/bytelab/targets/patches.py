"""What the later kernels of a run changed in the code of its first."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from bytelab.kernels.catalogue import Kernel
from bytelab.kernels.patch import Change, find_patch

ChangedCode = list[tuple[str, Sequence[tuple[int, int]]]]  # functions, with [start, end) offsets


class Patches:
    def __init__(self, kernels: Mapping[str, Kernel]) -> None:
        self._kernels, self._base = kernels, next(iter(kernels))

    def described(self, target: str) -> dict[str, list[str]]:
        """For the target's entry in the manifest."""
        return {"changed_functions": sorted(self._known[target])} if target in self._known else {}

    def changed_code(self, target: str) -> ChangedCode | None:
        """In that target's own build; for the first, all that any patch changed."""
        if target in self._known:
            return [(name, change.after) for name, change in self._known[target].items()]
        if target != self._base or not self._known:
            return None
        return [(n, change.before) for patch in self._known.values() for n, change in patch.items()]

    @cached_property
    def _known(self) -> dict[str, dict[str, Change]]:
        (_, base), *later = self._kernels.items()
        found = {name: find_patch(base, kernel) for name, kernel in later}
        return {name: patch for name, patch in found.items() if patch is not None}
