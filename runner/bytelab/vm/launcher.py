"""Boots guests, one at a time, and proves that each runs the kernel that was asked for."""

import os
from dataclasses import dataclass, replace
from typing import Any

from bytelab.host.topology import Cpu
from bytelab.kernels.catalogue import Kernel
from bytelab.kernels.matching import guest_differences
from bytelab.kernels.running import RunningKernel
from bytelab.session import Session
from bytelab.vm.guest import Guest, GuestLost
from bytelab.vm.protocol import Setup
from bytelab.vm.qemu import Machine

_BOOT_S = 90


@dataclass(frozen=True)
class Facts:
    """What a guest saw from inside."""

    running: RunningKernel
    machine: dict[str, Any]
    config: str | None


class Launcher:
    def __init__(self, machine: Machine, session: Session) -> None:
        self.machine = machine
        self.session = session
        self._spare: tuple[Kernel, Guest] | None = None

    def inspect(self, kernel: Kernel) -> Facts:
        """The guest is kept, unused, in case the next one wanted is of the same kernel."""
        guest, facts = self._boot(kernel)
        self._spare = (kernel, guest)
        return facts

    def fresh_guest(self, kernel: Kernel) -> Guest:
        """The caller closes it."""
        if self._spare and self._spare[0] is kernel:
            guest, self._spare = self._spare[1], None
            return guest
        return self._boot(kernel)[0]

    def _boot(self, kernel: Kernel) -> tuple[Guest, Facts]:
        if self._spare:
            self._spare[1].close()
            self._spare = None
        setup = Setup(
            accel=self.machine.accel,
            search_path=self.session.executor.search_path,
            env=dict(os.environ),
            cwd=os.getcwd(),
            topology=self._topology(),
        )
        try:
            guest = Guest(kernel, self.machine, self.session)
        except OSError as error:
            raise GuestLost("failed", f"QEMU could not be started: {error}", "") from error
        facts = guest.ask(setup, Facts, _BOOT_S)
        if differences := guest_differences(kernel, facts.running):
            guest.close()
            raise GuestLost("failed", f"the guest is not as asked: {'; '.join(differences)}", "")
        return guest, facts

    def _topology(self) -> list[Cpu]:
        """A guest sees plain cores, and would take two SMT threads for two of them."""
        host = {cpu.number: cpu for cpu in self.session.executor.placer.cpus}
        return [replace(host[cpu], number=vcpu) for vcpu, cpu in enumerate(self.machine.cpus)]
