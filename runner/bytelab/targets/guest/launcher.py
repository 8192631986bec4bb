"""Boots guests, one at a time, and proves that each runs the kernel that was asked for."""

import os
from dataclasses import replace
from typing import Any

from bytelab.host.sysfs import read_int
from bytelab.host.topology import Cpu
from bytelab.kernels.catalogue import Kernel
from bytelab.run.session import Session
from bytelab.targets.guest.boot import Guest, GuestLost
from bytelab.targets.guest.facts import Facts, require_as_asked
from bytelab.targets.guest.protocol import Setup
from bytelab.targets.guest.qemu import Machine


class Launcher:
    def __init__(self, machine: Machine, session: Session) -> None:
        self.machine = machine
        self.session = session
        self._spare: tuple[Kernel, Guest] | None = None

    def inspect(self, kernel: Kernel) -> tuple[Facts, dict[str, Any]]:
        """What the guest saw, and what it cannot see of the host under it.

        The guest is kept, unused, in case the next one wanted is of the same kernel.
        """
        guest, facts = self._boot(kernel)
        self._spare = (kernel, guest)
        host: dict[str, Any] = {"host_cpus": self.machine.cpus}
        if self.machine.mode.real_time:
            host |= {
                "host_topology": [
                    {
                        "vcpu": cpu.number,
                        "core": cpu.core,
                        "l3": cpu.l3,
                        "efficiency": cpu.efficiency,
                    }
                    for cpu in self._topology()
                ],
                "host_halt_poll_ns": read_int("/sys/module/kvm/parameters/halt_poll_ns"),
                "host_huge_pages": guest.huge_page_backing(self.machine.memory_mib),
            }
        return facts, host

    def fresh_guest(self, kernel: Kernel) -> Guest:
        """Returns a guest that has run nothing. The caller closes it."""
        if self._spare and self._spare[0] is kernel:
            guest, self._spare = self._spare[1], None
            return guest
        return self._boot(kernel)[0]

    def _boot(self, kernel: Kernel) -> tuple[Guest, Facts]:
        if self._spare:
            self._spare[1].close()
            self._spare = None
        pool = self.session.executor.placer.pool
        setup = Setup(
            accel=self.machine.mode.name,
            search_path=self.session.executor.search_path,
            env=dict(os.environ),
            cwd=os.getcwd(),
            topology=self._topology(),
            pool=[vcpu for vcpu, cpu in enumerate(self.machine.cpus) if cpu in pool],
        )
        try:
            guest = Guest(kernel, self.machine, self.session, self._home())
        except OSError as error:
            raise GuestLost("failed", f"QEMU could not be started: {error}", "") from error
        facts = guest.ask(setup, Facts, self.machine.boot_limit_s)
        try:
            require_as_asked(kernel, facts)
        except GuestLost:
            guest.close()
            raise
        return guest, facts

    def _home(self) -> list[int]:
        """The host CPUs on the NUMA node of the first vCPU, which most trials use."""
        placer = self.session.executor.placer
        [node] = placer.nodes(self.machine.cpus[:1])
        return [cpu.number for cpu in placer.cpus if cpu.node == node]

    def _topology(self) -> list[Cpu]:
        """A guest sees plain cores, and would take two SMT threads for two of them.

        It has one NUMA node, and its scheduler uses every vCPU, whatever the host's does.
        """
        host = {cpu.number: cpu for cpu in self.session.executor.placer.cpus}
        return [
            replace(host[cpu], number=vcpu, node=0, isolated=False)
            for vcpu, cpu in enumerate(self.machine.cpus)
        ]
