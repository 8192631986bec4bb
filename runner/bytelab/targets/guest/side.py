"""What one target of a run on pinned kernels stands for, whether it is timed or counted."""

from dataclasses import dataclass
from typing import Any

from bytelab.environments.providing import Provided
from bytelab.kernels.catalogue import Kernel
from bytelab.targets.patches import Patches


@dataclass(frozen=True)
class GuestSide:
    name: str  # the target's
    kernel: Kernel
    patches: Patches  # of the kernels that share its environment
    environment: Provided

    def described(self) -> dict[str, Any]:
        return self.patches.described(self.name) | self.environment.described
