"""Guests under KVM, on an emulated AMD host. Every boot is dear there, so one run serves all."""

import re

import pytest
from kvm_host import boot_kvm_host

from bytelab_analysis.rundir import load_run

pytestmark = pytest.mark.kvm

KERNELS = ("stock", "no-mitigations")
# A guest sees the host's files as they are when it boots. The first waits to be killed, and the
# second stops for good.
EXPERIMENT = """
[[experiment]]
name = "mine"
timer = "self"
duration_ms = 20
timeout_s = 15
profile = true
before_each = "sh -c '. /lab/fate'"
command = "pipe-write --buffer 4K | pipe-read --buffer 4K --time {ms}"
"""
SCRIPT = f"""
cat >mine.toml <<'END'
{EXPERIMENT}
END
guest_that_said() {{
    until qemu=$(pgrep -f '^[^ ]*qemu-system.*/dev/vda') && grep -qs "$1" /proc/$qemu/fd/1; do
        sleep 0.5
    done
}}
echo 'echo waiting >/dev/ttyS0; sleep 600' >fate
(
    guest_that_said ^waiting
    mkdir seen
    cat /proc/$qemu/task/*/stat >seen/threads
    grep -h Cpus_allowed_list /proc/$qemu/task/*/status >seen/affinities
    cat /proc/$qemu/numa_maps >seen/memory
    echo 'echo 0 >/proc/sys/kernel/panic; echo c >/proc/sysrq-trigger' >fate
    kill -KILL $qemu
    guest_that_said 'sysrq triggered crash'
    : >fate
) &
bytelab run mine.toml --kernel {KERNELS[0]} --kernel {KERNELS[1]} --rounds 2 --out run
"""
GUEST_TICKS = 40  # among the fields of a stat that follow the name


@pytest.fixture(scope="module")
def exchange(tmp_path_factory):
    with boot_kvm_host(tmp_path_factory.mktemp("kvm")) as host:
        done = host.run(SCRIPT, status=1)
        assert "EMULATED" not in done.stderr
        host.run("! pgrep qemu-system")
        host.fetch("seen")
        return host.fetch("run").parent


@pytest.fixture(scope="module")
def run(exchange):
    return load_run(exchange / "run")


def test_auto_picks_kvm(run):
    assert {sample.accel for sample in run.samples} == {"kvm"}
    assert {target["hypervisor"] for target in run.manifest["targets"].values()} == {"kvm"}


def test_two_kernels_take_turns_and_each_is_what_it_says(run):
    boots = list(dict.fromkeys((sample.round, sample.target) for sample in run.samples))
    assert [number for number, _ in boots] == [0, 0, 1, 1]
    assert {s.target for s in run.samples if s.status == "ok" and s.bytes} == set(KERNELS)
    seen = [run.manifest["targets"][name]["settings"]["mitigations"] for name in KERNELS]
    assert seen == ["on", "off"]


def test_each_vcpu_is_pinned_to_a_cpu_of_its_own_and_no_other_thread_is(exchange, run):
    threads = (exchange / "seen/threads").read_text().splitlines()
    affinities = (exchange / "seen/affinities").read_text().split()[1::2]
    ran_guest = [int(line.rpartition(")")[2].split()[GUEST_TICKS]) > 0 for line in threads]
    pinned = [int(cpus) for cpus, is_vcpu in zip(affinities, ran_guest, strict=False) if is_vcpu]
    assert pinned == run.manifest["targets"]["stock"]["host_cpus"] == [1, 0]
    assert affinities[0] == "0-1"


def test_a_guests_memory_lies_on_the_node_of_its_first_vcpu(exchange):
    mappings = re.findall(r"anon=(\d+).*?((?: N\d=\d+)+)", (exchange / "seen/memory").read_text())
    pages, nodes = max(mappings, key=lambda mapping: int(mapping[0]))
    assert int(pages) >= (640 << 20) // 4096
    assert nodes == f" N1={pages}"


@pytest.mark.parametrize("kernel", KERNELS)
def test_profiles_come_back_with_the_kernels_functions(run, kernel):
    stacks = "".join(path.read_text() for path in run.path.glob(f"profiles/**/*{kernel}*.folded"))
    assert ";pipe_write" in stacks
    assert ";pipe_read" in stacks


def test_a_killed_guest_and_a_hung_one_each_cost_one_trial_and_leave_their_console(run):
    killed, hung = (sample for sample in run.samples if sample.status != "ok")
    assert (killed.status, hung.status) == ("failed", "timeout")
    assert "SIGKILL" in killed.reason
    logs = [(run.path / re.search(r"kernels/\S+", s.reason)[0]).read_text() for s in (killed, hung)]
    assert all("Linux version 6.12" in log for log in logs)
    assert "sysrq triggered crash" in logs[1]
    assert "vCPU 1: RIP=" in logs[1]
