"""One run under KVM in which a guest is killed and another hangs, and which is then profiled."""

import re

import pytest
from kvm_host import ONE_CPU, boot_kvm_host

from bytelab_analysis.rundir import load_run

pytestmark = pytest.mark.kvm

# A guest sees the host's files as they are when it boots. The first waits to be killed, and the
# second stops for good. Both say so on the console, which is QEMU's stdout.
SCRIPT = """
cat >mine.toml <<'END'
[[experiment]]
name = "mine"
timer = "self"
duration_ms = 400
timeout_s = 15
profile = true
before_each = "sh -c '. /lab/fate'"
command = "pipe-write --buffer 4K | pipe-read --buffer 4K --time {ms}"
END
echo 'echo waiting >/dev/ttyS0; sleep 600' >fate
bytelab run mine.toml --kernel stock --accel kvm --rounds 2 --out run &
lab=$!
guest_that_said() {
    while sleep 2; do
        for qemu in $(</proc/$lab/task/$lab/children); do
            ! [ -f /proc/$qemu/fd/1 ] || ! grep -qs "$1" /proc/$qemu/fd/1 || return 0
        done
    done
}
guest_that_said ^waiting
echo 'echo 0 >/proc/sys/kernel/panic; echo c >/proc/sysrq-trigger' >fate
kill -KILL $qemu
guest_that_said 'sysrq triggered crash'
: >fate
wait $lab
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with boot_kvm_host(ONE_CPU, tmp_path_factory.mktemp("losses")) as host:
        host.run(SCRIPT, status=1)
        assert "qemu" not in host.run("cat /proc/[0-9]*/comm", status=None).stdout
        return load_run(host.fetch("run"))


def test_each_lost_guest_costs_one_trial_and_leaves_its_console(run):
    killed, hung, *others = run.samples
    assert (killed.status, hung.status) == ("failed", "timeout")
    assert {(sample.status, sample.accel) for sample in others} == {("ok", "kvm")}
    assert "SIGKILL" in killed.reason
    logs = [(run.path / re.search(r"kernels/\S+", s.reason)[0]).read_text() for s in (killed, hung)]
    assert all("Linux version 6.12" in log for log in logs)
    assert "sysrq triggered crash" in logs[1]
    assert "vCPU 0: RIP=" in logs[1]


def test_profiles_come_back_with_the_kernels_functions(run):
    stacks = "".join(path.read_text() for path in run.path.glob("profiles/**/*.folded"))
    assert ";pipe_write" in stacks
    assert ";pipe_read" in stacks
