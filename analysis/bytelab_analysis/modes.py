"""The ways of running a trial. Each carries the properties that the rest of the lab asks about."""

from dataclasses import dataclass
from typing import Literal

Accel = Literal["native", "kvm", "tcg", "count"]  # a mode's name in a run, and after --accel


@dataclass(frozen=True)
class Mode:
    name: Accel
    label: str = ""  # one word that marks its figures; the host's need none
    description: str = ""  # for the line that describes a run's machine
    emulated: bool = False  # the clock follows the emulator's speed, so timings get no verdict
    counted: bool = False  # instructions are counted, and no time is measured

    @property
    def real_time(self) -> bool:
        """Whether its timings say how fast the hardware is."""
        return not (self.emulated or self.counted)


ON_HOST = Mode("native")
KVM = Mode("kvm", "kvm", "guests under KVM")
EMULATED = Mode("tcg", "emulated", "emulated guests", emulated=True)
COUNTED = Mode("count", "counted", "instructions counted", counted=True)

MODES: dict[Accel, Mode] = {mode.name: mode for mode in (ON_HOST, KVM, EMULATED, COUNTED)}
# What --accel and a plan may ask of guests. `auto` is KVM where that works, and else emulation.
GUEST_ACCELS: dict[str, Mode | None] = {"auto": None}
GUEST_ACCELS.update((mode.name, mode) for mode in (KVM, EMULATED, COUNTED))
