"""`doctor --verify` with KVM, with a PMU, and with every placement but that of a hybrid CPU."""

import re

import aarch64
import pytest
from emulation import NOBODY, Machine
from kvm_host import ONE_CPU, boot_kvm_host
from many_cpus import MANY_CPUS

pytestmark = pytest.mark.machines

_ONE_CHECK = """python3 -c '
from bytelab.doctor.verify import command, counters, guests, placements
raise SystemExit(command.run_steps([command.Step("check", {}, patience_s=1200)]))'
"""


def outcomes(done):
    """By subject. A subject that has no expected answer is followed by its reason."""
    found = re.findall(r"^(passed|FAILED|not \w+) +(.*)", done.stdout, re.MULTILINE)
    return {subject: outcome for outcome, subject in found}


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    """It has one CPU, since QEMU's count of instructions is of all CPUs together."""
    hardware = aarch64.hardware(icount=True, cpus=1)
    with aarch64.boot(hardware, tmp_path_factory.mktemp("arm")) as machine:
        yield machine


def test_the_whole_command_passes_on_aarch64_with_its_counters(arm):
    done = arm.run("bytelab doctor --verify")
    found = outcomes(done)
    counted = ("counters: instructions", "counters: cycles", "counters: the kernel's share")
    for subject in (*counted, "placement same-cpu", "watching", "profile"):
        assert found.get(subject) == "passed", done.stdout
    assert found["KVM guest: guests need an x86-64 host"] == "not checked"


def test_an_ordinary_user_gets_the_loop_counted_without_the_kernels_share(arm):
    arm.run("echo 2 >/proc/sys/kernel/perf_event_paranoid; rm -rf .cache")
    done = arm.run(_ONE_CHECK.format("counters.check_counters"), user=NOBODY)
    assert outcomes(done)["counters: instructions"] == "passed"
    assert re.search(r"not checked +counters: the kernel's share: .*paranoid=1", done.stdout)


def test_every_placement_holds_on_sixteen_cpus(tmp_path):
    with Machine(MANY_CPUS, tmp_path) as machine:
        done = machine.run(_ONE_CHECK.format("placements.check_placements"))
    found = outcomes(done)
    for name in ("auto", "same-cpu", "sibling", "same-l3", "other-l3"):
        assert found.get(f"placement {name}") == "passed", done.stdout


def test_a_kvm_guest_boots_pinned_and_placed(tmp_path):
    """The planted gap is timed too, but an emulated host's times decide nothing."""
    with boot_kvm_host(ONE_CPU, tmp_path) as host:
        check = "lambda folder: guests.check_kvm(folder, None)"
        done = host.run(_ONE_CHECK.format(check), status=None)
    found = outcomes(done)
    for subject in ("boot", "vCPUs", "placement same-cpu"):
        assert found.get(f"KVM guest: {subject}") == "passed", done.stdout
    assert "gap" in done.stdout
