"""Quotas and refusals, in made-up files. tests/machines/test_locked_down.py has the real ones."""

import os
import time

import pytest

from bytelab.execute.footprints.openings import openings
from bytelab.execute.throttling import Throttling
from bytelab.restrictions import cgroups, refusals
from bytelab.revisions.judge import judge
from bytelab_analysis.model import Sample
from bytelab_analysis.summary import Summary
from watched import carried_out

# Each throttled run adds a digit to the total, and so far more than the run's own time.
THROTTLE = "printf 0 >>cgroup/slice/cpu.stat"


@pytest.fixture
def cgroup(tmp_path, monkeypatch):
    """Returns a function that writes its files. The lab is in /slice/session."""

    def write(files):
        for name, text in files.items():
            (tmp_path / "cgroup" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "cgroup" / name).write_text(text)
        cgroups.folders.cache_clear()

    monkeypatch.setattr(cgroups, "ROOT", tmp_path / "cgroup")
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "cgroup/membership")
    write({"membership": "0::/slice/session\n", "slice/session/cpu.max": "max 100000"})
    yield write
    cgroups.folders.cache_clear()


@pytest.fixture
def quota(cgroup):
    cgroup({"slice/cpu.max": "500 1000", "slice/cpu.stat": "usage_usec 0\nthrottled_usec 1000000"})


def test_the_tightest_quota_counts_and_the_remedy_lifts_all(cgroup):
    assert (cgroups.cpus_at_once(), cgroups.describe_limits()) == (len(os.sched_getaffinity(0)), {})
    cgroup({"slice/cpu.max": "50000 100000", "slice/session/cpu.max": "3000 1000"})
    assert (cgroups.cpus_at_once(), cgroups.describe_limits()) == (1, {"cpu_quota": 0.5})
    files = f"{cgroups.ROOT}/slice/cpu.max {cgroups.ROOT}/slice/session/cpu.max"
    assert cgroups.quota_remedy() == f"run `echo max | sudo tee {files}`"


def test_the_first_version_of_cgroups_is_read_too(cgroup):
    files = {"cpu.cfs_quota_us": "25000", "cpu.cfs_period_us": "100000"}
    files |= {"cpu.stat": "throttled_time 7", "cpuacct.usage": "4096"}
    cgroup({f"cpu,cpuacct/job/{name}": text for name, text in files.items()})
    cgroup({"membership": "3:cpu,cpuacct:/job\n", "cpu,cpuacct/cpu.cfs_quota_us": "-1"})
    assert [(quota.cpus, quota.used_us()) for quota in cgroups.quotas()] == [(0.25, 4)]
    assert [*cgroups.throttled_ns().values()] == [7]
    assert "echo -1 |" in cgroups.quota_remedy()


def test_a_containers_limits_are_lifted_from_outside(cgroup):
    cgroup({"membership": "0::/\n", "cpu.stat.local": "throttled_usec 5"})
    assert [*cgroups.throttled_ns().values()] == [5000]
    assert "outside this container" in cgroups.describe_quota()
    cgroup({"cpu.max": "1000 1000", "memory.max": "3000", "memory.stat": "anon 1000\nfile 500"})
    assert cgroups.available_memory() == 2000
    assert all("the container" in r for r in (cgroups.quota_remedy(), cgroups.memory_remedy()))


def test_a_kill_is_put_down_to_a_memory_limit_only_if_that_has_killed(cgroup):
    cgroup({"slice/memory.max": str(8 << 20), "slice/memory.events": "oom 1\noom_kill 0\n"})
    assert not cgroups.killing_limit()
    cgroup({"slice/memory.events": "oom 1\noom_kill 2\n"})
    assert cgroups.killing_limit() == f"a cgroup ran out of its 8 MiB; {cgroups.memory_remedy()}"


def test_a_throttled_cell_is_skipped_and_its_neighbour_is_timed(tmp_path, quota):
    body = f"matrix.work = ['true', '{THROTTLE}']"
    summary = carried_out(tmp_path, body, rounds=2, command="sh -c {work}")
    free, held = sorted(summary.results, key=lambda result: result.status)
    assert (len(free.ok), held.status, held.time) == (2, "skipped", None)
    assert held.reasons == [f"throttled by a quota of 0.5 CPUs; {cgroups.quota_remedy()}"]
    assert summary.run.manifest["machine"]["cpu_quota"] == 0.5


@pytest.mark.parametrize(("runs", "doubts"), [("4", []), ("4|6", ["throttled"])])
def test_only_the_first_throttled_trial_is_made_again(tmp_path, quota, runs, doubts):
    sometimes = f"echo >>runs; case $(wc -l <runs) in {runs}) {THROTTLE};; esac"
    cells = "\n".join(
        f"[[experiment.cell]]\nname = '{name}'\ncommand = '{command}'"
        for name, command in (("a", "true"), ("b", sometimes))
    )
    summary = carried_out(tmp_path, cells, rounds=6)
    [comparison] = summary.comparisons
    assert [doubt.name for doubt in comparison.doubts] == doubts
    assert len(comparison.candidate.ok) == 6 - len(doubts)


def test_a_gate_does_not_pass_a_cell_that_was_throttled_on_both_sides(tmp_path, quota):
    run = carried_out(tmp_path, command=THROTTLE).run
    run.plan.targets, run.plan.target_kinds = ["native", "head"], {"head": "build"}
    run.samples.append(Sample(**vars(run.samples[0]) | {"target": "head"}))
    [cell] = judge(Summary(run))
    assert (cell.outcome, cell.doubts, cell.unsafe) == ("doubted", ["throttled"], True)


def test_cpu_time_is_judged_though_the_quota_bites(tmp_path, quota):
    [result] = carried_out(tmp_path, command=THROTTLE, metric="user_ns").results
    assert (result.status, result.facts["throttled"]) == ("ok", 1)


@pytest.mark.parametrize(("accel", "status"), [("kvm", "skipped"), ("count", "ok")])
def test_the_host_judges_the_trials_of_a_timed_guest(tmp_path, quota, cgroup, accel, status):
    def guest():
        yield [Sample("1", "work", "", 0, "ok", ns=1, accel=accel)]
        cgroup({"slice/cpu.stat": f"throttled_usec {time.time_ns()}"})
        yield [Sample("2", "work", "", 0, "ok", ns=1, accel=accel)]
        yield [Sample("3", "work", "", 0, "ok", ns=1, accel=accel, cost_ns=10**12)]  # in turns

    throttling = Throttling()
    throttling._by_the_clock["work"] = True
    assert [trial[0].status for trial in throttling.of_guest(guest())] == ["ok", status, status]


@pytest.mark.parametrize(
    ("refusal", "setting", "status", "words"),
    [
        (refusals.of_ptrace, 3, {"CapEff": "ffffffffff"}, "scope is 3; only a reboot"),
        (refusals.of_ptrace, 2, {"Seccomp": "2"}, "scope is 2; run `sudo sysctl"),
        (refusals.of_ptrace, 2, {"Seccomp": "2", "CapEff": "80000"}, "a seccomp filter"),
        (refusals.of_ptrace, 1, {"Seccomp": "2", "TracerPid": "9"}, "being traced"),
        (refusals.of_ptrace, 1, {}, "AppArmor"),
        (refusals.of_perf, 4, {}, "paranoid is 4; run `sudo sysctl"),
        (refusals.of_perf, 2, {"Seccomp": "2"}, "--cap-add PERFMON"),
        (refusals.of_kernel_frames, 2, {}, "paranoid is 2"),
        (refusals.of_kernel_frames, 2, {"CapEff": "ffffffffff"}, "kptr_restrict is 2"),
    ],
)
def test_a_refusal_names_its_one_cause(monkeypatch, refusal, setting, status, words):
    monkeypatch.setattr(refusals, "read_int", lambda _: setting)
    monkeypatch.setattr(refusals, "read_fields", lambda _: status)
    assert words in str(refusal())


def test_every_opened_file_is_seen_whatever_its_name(tmp_path):
    names = ["\udcff\n", "ü" * 127, *("x" * length for length in range(1, 256))]
    for name in [*names, "unopened"]:
        (tmp_path / name).touch()
    with openings([str(tmp_path), "/nonexistent"]) as opened:
        for name in names:
            (tmp_path / name).read_bytes()
        os.listdir(tmp_path)
    assert opened == {f"{tmp_path}/{name}" for name in names}
