"""The machine that a guest gets, on hosts that no test machine is; and the crowded pipe."""

import json
import subprocess
from pathlib import Path

import pytest

from bytelab.host.placement import Placer
from bytelab.host.topology import Cpu
from bytelab.kernels.catalogue import Kernel
from bytelab.kernels.variants import find_variant
from bytelab.targets.guest import qemu
from bytelab.targets.guest.machine import choose_cpus
from bytelab_analysis.modes import KVM

# 16 cores with SMT in two L3s, as a Ryzen 9 5950X; and 16 P-cores with SMT beside 16 E-cores.
RYZEN = [Cpu(n, n % 16, n % 16 // 8 * 8, 0, False, False) for n in range(32)]
HYBRID = [Cpu(n, n % 16 if n < 32 else n, 0, 0, n >= 32, False) for n in range(48)]
SERVER = [Cpu(n, n % 64, n % 64 // 32 * 32, 0, False, False) for n in range(128)]


@pytest.mark.parametrize(
    ("host", "placements"),
    [
        (RYZEN, ["same-l3", "sibling", "other-l3"]),
        (HYBRID, ["same-l3", "sibling", "mixed-cores"]),
        (SERVER, ["same-l3", "sibling", "other-l3"]),
    ],
)
def test_a_guest_of_a_large_host_has_every_placement_that_the_host_has(host, placements):
    cpus = choose_cpus(Placer(host))
    assert len(cpus) == 16
    assert cpus[:2] == Placer(host).pool[:2]
    for placement in placements:
        assert Placer(host, cpus).place(placement, 2)


def test_a_guest_under_kvm_sees_the_hosts_caches_and_keeps_its_pages_apart(monkeypatch):
    monkeypatch.setattr(qemu, "program", str)
    kernel = Kernel(find_variant("stock"), "", Path())
    words = qemu.guest_command(kernel, qemu.Machine(KVM, [0], 640), qemu.Wiring(0, 0, 0, 0, 0))
    assert words[words.index("-cpu") + 1] == "host,host-cache-info=on,migratable=off"
    assert "mem-merge=off" in words[words.index("-machine") + 1]
    assert "-mon" not in words


@pytest.mark.parametrize(
    ("options", "counted"),
    [("--writers 3 --readers 5 --buffer 64K", "bytes"), ("--clients 9 --tokens 2", "ops")],
)
def test_a_crowd_reports_bytes_and_a_jobserver_tokens(bin_dir, options, counted):
    words = [bin_dir / "pipe-crowd", *options.split(), "--time", "5"]
    record = json.loads(subprocess.run(words, capture_output=True, check=True).stderr)
    assert [key for key in ("bytes", "ops") if record.get(key)] == [counted]
    assert record["ns"] >= 5_000_000


def test_a_crowd_without_readers_is_refused(bin_dir):
    done = subprocess.run([bin_dir / "pipe-crowd", "--writers", "2"], capture_output=True)
    assert (done.returncode, b"--readers" in done.stderr) == (2, True)
