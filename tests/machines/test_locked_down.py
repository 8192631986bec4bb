"""An ordinary user on a hardened host gets a result, or a skip whose remedy works as printed.

`doctor` must have said each remedy beforehand. Every test starts from the same locked-down state,
but Yama at 3 cannot be undone, so its test comes last.
"""

import json
import re
import shlex
from pathlib import Path

import pytest
from emulation import NOBODY, ROOT, Hardware, Machine

from bytelab.kernels.needs import lacking
from bytelab_analysis.rundir import load_run
from bytelab_analysis.summary import Summary

pytestmark = pytest.mark.machines

SLICE = "/sys/fs/cgroup/slice"  # the limits are on it, and the user's session is below it
SET_UP = f"""
mkdir /checkout && mount --bind {ROOT} /checkout
mount -t tmpfs -o noexec,mode=1777 tmp /tmp
mkdir -p {ROOT} && mount --bind /checkout {ROOT}
mount -o remount,noexec /dev/shm
mount -o remount,hidepid=2 /proc
echo +cpu +memory >/sys/fs/cgroup/cgroup.subtree_control
mkdir -p {SLICE}/session home
echo +cpu +memory >{SLICE}/cgroup.subtree_control
"""
LOCK_DOWN = f"""
sysctl -q kernel.perf_event_paranoid=4 kernel.kptr_restrict=2 kernel.yama.ptrace_scope=2 \\
    user.max_user_namespaces=0 kernel.io_uring_disabled=2 fs.pipe-max-size=65536
echo never >/sys/kernel/mm/transparent_hugepage/enabled
echo 400000 100000 >{SLICE}/cpu.max
echo max >{SLICE}/session/cpu.max
echo 900M >{SLICE}/memory.max
chmod 600 /dev/kvm
"""
# Half a CPU, over a period in which even an emulated `true` fits.
TIGHT_QUOTA = f"echo 500000 1000000 >{SLICE}/cpu.max"
SPIN = "perl -e '1 while (times)[0] < 1.1'"
# The program states its own time, so that no verdict depends on the emulator's.
PROJECT = r"""
git init -q project && cd project
git config user.name Tester && git config user.email tester@example.org
cat >work <<'END'
#!/bin/bash
. ./cost
echo "{\"ops\": 1, \"ns\": $ns}" >&"$BYTELAB_REPORT_FD"
END
chmod +x work
printf '[[experiment]]\nname = "work"\ncommand = "./work"\ntimer = "self"\n' >bench.toml
for ns in 1000 1001 2000; do echo ns=$ns >cost; git add .; git commit -qm "Take $ns"; done
"""
ON_BISECT = "--build true --only bench.toml"
ON_PROJECT = f"{ON_BISECT} --rounds 6"
ONE_OF_EACH = ("pipe-ladder", "memcpy-offsets", "transport-file", "gup-pin")
LIFT_QUOTA = f"run `echo max | sudo tee {SLICE}/cpu.max`"
MOVE_CACHE = "set XDG_CACHE_HOME to a folder that you can write to, and run programs from"
WRITE = "pipe-write --bytes 4K {} >&3"
COPY = "transport-file --file data --make 4K; transport-file --file data --verify --via io-uring"


class Host:
    """`remedies` are run as root in the user's shell, whose limits a command then inherits."""

    def __init__(self, machine):
        self.machine, self.remedies = machine, []

    def root(self, script):
        return self.machine.run(script).stdout

    def apply(self, said):
        """Keeps the command of a printed remedy, which must be its only one."""
        [command] = set(re.findall(r"`([^`]*sudo [^`]*)`", said))
        self.remedies.append(command)
        return command

    def user(self, script, status=0, cache="/lab/cache", uid=NOBODY):
        session = [f"echo $$ >{SLICE}/session/cgroup.procs", "ulimit -l 64", 'sudo() { "$@"; }']
        become = f"exec setpriv --reuid={uid} --regid={uid} --clear-groups bash -ec"
        env = f"export HOME=/lab/home COLUMNS=400 XDG_CACHE_HOME={cache}"
        lines = [*session, *(f"{each} >/dev/null" for each in self.remedies), env]
        done = self.machine.run("\n".join([*lines, f"{become} {shlex.quote(script)}"]), status)
        return done.stdout + done.stderr

    def doctor(self, **options):
        """Returns each row's state, with its remedy if it has one."""
        rows = re.findall(
            r"^(\S.*?) +(?:ok|!) +(.*(?:\n +remedy: .*)?)",
            self.user("bytelab doctor", **options),
            re.M,
        )
        return {subject: " ".join(state.split()) for subject, state in rows}

    def run(self, words, name, status=0, **options):
        """Returns what a measuring command printed, and its run."""
        said = self.user(f"bytelab {words} --out /lab/{name}", status, **options)
        return said, Summary(load_run(self.machine.fetch(name)))


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    options = "-M q35 -accel tcg,thread=single -cpu max,la57=off -smp 2 -m 3G"
    # The user cannot write in the checkout, and the emulator would take minutes to build anew.
    hardware = Hardware(options, modules=("kvm-amd",), env={"BYTELAB_BIN": f"{ROOT}/build/bin"})
    with Machine(hardware, tmp_path_factory.mktemp("locked-down")) as machine:
        machine.run(SET_UP + LOCK_DOWN)
        machine.run(PROJECT, user=NOBODY)
        yield machine


@pytest.fixture
def host(machine):
    machine.run(LOCK_DOWN)
    return Host(machine)


@pytest.fixture(scope="module")
def predicted(machine):
    return Host(machine).doctor()


def remedy_in(row):
    return row.partition("remedy: ")[2] or pytest.fail(f"doctor saw no problem: {row}")


def skips_of(summary):
    assert not summary.run.failed
    return {(r.experiment, r.name): r.reasons[0] for r in summary.results if not r.ok}


def test_a_quick_run_gives_results_and_skips_only_what_doctor_predicted(predicted, host):
    only = " ".join(f"--only {name}" for name in ONE_OF_EACH)
    said, summary = host.run(f"bench-all --quick --rounds 1 {only}", "quick")
    skips = skips_of(summary)
    remedies = {row.partition("remedy: ")[2] for row in predicted.values()}
    # gup-pin needs a test driver that no distribution's kernel has, however open the host is.
    unforeseen = {k: why for k, why in skips.items() if why.partition("; ")[2] not in remedies}
    assert {experiment for experiment, _ in unforeseen} == {"gup-pin"}, unforeseen
    ran = {summary.experiments[r.experiment].family for r in summary.results if r.ok}
    assert ran >= {"pipe", "memcpy", "transport"}
    assert f"kernel.perf_event_paranoid is 4; {remedy_in(predicted['profiles'])}" in said
    assert summary.run.manifest["machine"]["memory_limit_mib"] == 900
    assert "kernel.io_uring_disabled is 2" in host.user(
        "bytelab report quick --out page; cat page/*.md"
    )


@pytest.mark.parametrize(
    ("setting", "command", "cause", "row"),
    [
        ("", WRITE.format("--pipe-size 128K"), "fs.pipe-max-size is 64 KiB", "pipe size"),
        ("", WRITE.format("--huge"), "huge pages are off", "huge pages"),
        ("", WRITE.format("--lock"), "`ulimit -l`", "locked memory"),
        ("", WRITE.format("--untouched --buffer 1G"), "a cgroup's limit", "memory"),
        ("", f"{COPY} --buffer 4K", "io_uring_disabled is 2", "io_uring"),
        ("kernel.io_uring_disabled=1", f"{COPY} --buffer 4K", "disabled is 1", "io_uring"),
        ("kernel.io_uring_disabled=0", f"{COPY} --buffer 1M", "`ulimit -l`", "locked memory"),
    ],
)
def test_a_workload_names_the_cause_and_runs_after_the_remedy(
    predicted, host, setting, command, cause, row
):
    host.root(setting and f"sysctl -q {setting}")
    command = f'PATH="$BYTELAB_BIN:$PATH"; exec 3> >(cat >/dev/null); {command}'
    said = host.user(command, 77).strip()
    assert cause in said
    assert said.endswith(f"; {remedy_in(predicted[row])}")
    host.apply(said)
    host.user(command)


def test_tracepoints_need_root(predicted, host):
    command = '"$BYTELAB_BIN/fsread-trace" --least 1 -- head -c1 /dev/zero'
    assert remedy_in(predicted["tracepoints"]) == "run as root"
    assert host.user(command, 77).endswith("; run as root\n")
    host.user(command, uid=0)


def test_the_other_families_run_and_so_do_skipped_cells_after_doctors_remedies(predicted, host):
    for row in ("pipe size", "huge pages", "locked memory", "io_uring"):
        host.apply(predicted[row])
    experiments = "pipe-pages transport-file kernel-path fsread-startup"
    cells = " ".join(f"--where name={name}" for name in ("locked", "huge", "cached", "stat", "c"))
    words = f"run {experiments} {cells} --where depth=8 --rounds 1 --no-profile"
    summary = host.run(words, "remedied")[1]
    assert not skips_of(summary)
    assert {result.experiment for result in summary.results} == set(experiments.split())


def test_measure_times_without_perf_or_ptrace_and_sees_all_after_the_remedies(predicted, host):
    words = "measure --rounds 1 --profile 'head -c 30M /dev/urandom'"
    words += " --environment system --environment jemalloc"
    said, summary = host.run(words, "blind")
    assert all(result.ok for result in summary.results)
    assert f"ptrace_scope is 2; {remedy_in(predicted['ptrace'])}" in said
    assert f"paranoid is 4; {remedy_in(predicted['profiles'])}" in said
    assert [c.doubts[0].name for c in summary.comparisons if c.across_targets] == ["not-loaded"]
    host.apply(predicted["ptrace"])
    host.apply(predicted["profiles"])
    said, summary = host.run(words, "seeing")
    assert not any(comparison.doubts for comparison in summary.comparisons)
    assert "sudo" not in said
    assert "_[k]" in host.root("cat seeing/profiles/*.folded")


def test_explain_works_at_yama_1_and_says_how_to_get_there(predicted, host):
    host.user(f"cc -O2 -g -o slurp {ROOT}/examples/slurp.c; head -c 32M /dev/zero >data")
    refused = host.user("bytelab explain -- ./slurp data", 2)
    assert f"ptrace_scope is 2; {remedy_in(predicted['ptrace'])}" in refused
    assert host.apply(refused).endswith("=1")
    host.user("bytelab explain --prove --json --output /dev/null -- ./slurp data >explained")
    found = json.loads(host.root("cat explained"))["findings"]
    assert "page-faults" in [finding["kind"] for finding in found]


def test_a_gate_judges_without_ptrace_and_its_bundle_replays(host):
    said = host.user(f"cd project; bytelab gate HEAD~ HEAD {ON_PROJECT} --out ../slower", 1)
    assert "0.500x" in said
    host.user("bytelab bundle slower --files --out slower.tar")
    said = host.user("bytelab replay slower.tar --allow-commands --out replayed", 1)
    assert "The verdict is the original's" in said


def test_bisect_finds_the_commit_without_ptrace(host):
    assert "Take 2000" in host.user(
        f"cd project; bytelab bisect HEAD~2 HEAD {ON_BISECT} --no-profile"
    )


@pytest.mark.parametrize(("cache", "cause"), [("home", "Permission denied"), ("/tmp", "noexec")])
def test_a_cache_that_is_read_only_or_noexec_is_named(host, cache, cause):
    said = host.user(f"cd project; bytelab gate HEAD~ {ON_PROJECT}", 2, cache=Path("/lab", cache))
    assert f"{cause}; {MOVE_CACHE}" in said


def test_a_closed_dev_kvm_is_named_before_anything_boots(predicted, host):
    options = "".join(f"CONFIG_{n}=y\n" for n in re.findall(r"CONFIG_(\w+)", lacking({}, False)))
    host.user(f"mkdir -p kernels/stock; cd kernels/stock; touch bzImage; echo '{options}' >config")
    run = "BYTELAB_KERNELS=/lab/kernels bytelab run gup-pin --kernel stock --accel kvm"
    said = host.user(run, 2)
    assert f"(Permission denied); {remedy_in(predicted['microVMs'])}" in said
    host.apply(said)
    host.user(": <>/dev/kvm")


def test_a_quota_above_the_session_skips_what_it_throttles_and_only_that(host):
    host.root(TIGHT_QUOTA)
    words = f"measure --rounds 1 --warmup 0 true {shlex.quote(SPIN)}"
    said, summary = host.run(words, "throttled", status=1)
    assert [result.status for result in summary.results] == ["ok", "skipped"]
    assert f"throttled by a quota of 0.5 CPUs; {LIFT_QUOTA}" in said
    assert summary.run.manifest["machine"]["cpu_quota"] == 0.5


def test_a_gate_passes_without_ptrace_but_not_while_a_cell_is_throttled(host):
    host.root(TIGHT_QUOTA.replace("/cpu.max", "/session/cpu.max"))
    spin = f'[[experiment]]\nname = "spin"\ncommand = """{SPIN}; ./work"""\n'
    spin += 'shell = true\ntimer = "self"\n'
    host.user(f"cat project/bench.toml - >project/both.toml <<'END'\n{spin}END")
    gate = "cd project; bytelab gate HEAD~2 HEAD~ --build true --only both.toml --rounds 1"
    said = host.user(gate, 3)
    [throttled] = set(re.findall(r"throttled by a quota of 0.5 CPUs; run `.*?`", said))
    host.apply(throttled)
    assert "throttled" not in host.user(gate)


def test_cliffs_are_looked_for(host):
    found = json.loads(host.user("bytelab cliffs --json 2>/dev/null"))
    assert (bool(found["screened"]), found["skipped"]) == (True, [])


def test_doctor_tells_other_restrictions_apart_and_at_yama_3_asks_for_a_reboot(host):
    host.root("sysctl -q kernel.yama.ptrace_scope=3 kernel.perf_event_paranoid=1")
    host.root(f"echo 180000 100000 >{SLICE}/cpu.max")
    rows = host.doctor(cache="/tmp/cache")
    assert "user space only: kernel.kptr_restrict is 2" in rows["profiles"]
    assert (remedy_in(rows["CPU quota"]), remedy_in(rows["cache"])) == (LIFT_QUOTA, MOVE_CACHE)
    remedy = remedy_in(rows["ptrace"])
    assert ("reboot" in remedy, "sudo" in remedy) == (True, False)
    assert f"ptrace_scope is 3; {remedy}" in host.user("bytelab explain -- true", 2)
    assert host.machine.run("sysctl kernel.yama.ptrace_scope=1", None).stderr
