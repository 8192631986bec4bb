"""Each check of `doctor --verify` passes on the right answer, and fails on a planted fault."""

import os
import random
import subprocess
import sys
import time
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest

import stand_in_pmu
from bytelab.doctor.verify import counters, guests, observing, placements, runs, timing
from bytelab.doctor.verify.findings import Ended
from bytelab.execute.counters.access import CounterAccess, Event, try_event
from bytelab.host.placement import PLACEMENTS, Placer
from bytelab.run.rounds import run_unsaved
from bytelab.run.sampling import next_trials
from bytelab_analysis import stats
from bytelab_analysis.model import Sample
from bytelab_analysis.profiles.stacks import Stacks

CPUS = sorted(os.sched_getaffinity(0))
two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")
BUSY = {"seconds": 1, "cpus": 2, "other_cpus": 1.5}


def outcomes(findings):
    return [finding.outcome for finding in findings]


def made_up_machine(monkeypatch, *times, noise=0.003, load=None):
    """Each of `times` gives one run's nanoseconds, from a cell's first option. The last repeats."""
    left, jitter = list(times), random.Random(1)

    def carry_out(plan, folder, follow_up=next_trials):
        time_of = left.pop(0) if left[1:] else left[0]

        def run_batch(batch):
            for cell, trial in sorted(batch, key=lambda entry: entry[0].name):
                ns = time_of(int(cell.command[0][1].partition("=")[2]))
                fields = {"ns": round(ns * jitter.lognormvariate(0, noise)), "params": cell.params}
                ids = trial.id, cell.experiment, cell.name, trial.round
                yield [Sample(*ids, "ok", cost_ns=10**8, **fields)]

        run = run_unsaved(plan, run_batch, follow_up)
        run.manifest.update({"load": load} if load else {})
        return run

    monkeypatch.setattr(timing, "carry_out", carry_out)


def right(loops):
    return loops


def no_gap(loops):
    return 50_000


@pytest.mark.parametrize(
    ("times", "options", "gap", "equal"),
    [
        ([right], {}, "passed", "passed"),
        ([right], {"load": BUSY}, "passed", "passed"),
        ([no_gap], {}, "FAILED", "passed"),
        ([lambda loops: loops**2], {}, "FAILED", "passed"),
        ([lambda loops: loops**0.6 * 1000], {}, "FAILED", "passed"),
        ([no_gap, right], {}, "not judged", "passed"),
        ([no_gap], {"load": BUSY}, "not judged", "passed"),
        ([right], {"noise": 0.5}, "not judged", "not judged"),
    ],
    ids=["right", "busy", "no gap", "21%", "6%", "wrong once", "wrong when busy", "noisy"],
)
def test_a_planted_gap_passes_only_if_it_is_found_at_its_size(
    monkeypatch, tmp_path, times, options, gap, equal
):
    made_up_machine(monkeypatch, *times, **options)
    assert outcomes(timing.check_turns(tmp_path)) == [gap, equal]


def test_equal_work_that_is_called_different_fails(monkeypatch, tmp_path):
    made_up_machine(monkeypatch, right)
    monkeypatch.setattr(stats, "verdict", lambda ratio, margin: "slower")
    assert outcomes(timing.check_turns(tmp_path)) == ["passed", "FAILED"]


@pytest.mark.parametrize(
    ("rate", "noise", "outcome"),
    [(1, 0.001, "passed"), (1.04, 0.001, "FAILED"), (0.5, 0.001, "FAILED"), (1, 0.3, "not judged")],
)
def test_the_clock_must_give_the_difference_of_two_sleeps(
    monkeypatch, tmp_path, rate, noise, outcome
):
    made_up_machine(monkeypatch, lambda ms: (ms + 7) * rate * 1e6, noise=noise)
    assert outcomes(timing.check_clock(tmp_path)) == [outcome]


def test_timings_that_a_quota_throttled_are_not_judged(monkeypatch, tmp_path):
    throttled = Sample("", "verify", "10 ms", 0, "skipped", reason="throttled by a quota")
    monkeypatch.setattr(timing, "carry_out", lambda *_: SimpleNamespace(samples=[throttled]))
    with pytest.raises(Ended, match="throttled by a quota") as ended:
        next(timing.check_clock(tmp_path))
    assert ended.value.outcome == "not judged"


def access(user_only=False, **missing):
    names = (name for name in ("instructions", "cycles") if name not in missing)
    return CounterAccess(tuple(Event(name, 0, 0, user_only) for name in names), missing)


def counted(loop=3, timed_part=3, cycles=3, call=300):
    start = 700_000
    each = {
        "start": (start, start),
        "loop": (start + loop * counters.LOOPS, start + cycles * counters.LOOPS),
        "calls": (start + call * counters.CALLS, start),
        "timed part": (timed_part * counters.LOOPS, cycles * counters.LOOPS),
    }
    return [
        Sample("", "verify", cell, 0, "ok", metrics={"instructions": a, "cycles": b})
        for cell, (a, b) in each.items()
    ]


@pytest.mark.parametrize(
    ("samples", "allowed", "expected"),
    [
        (counted(), access(), ["passed", "passed", "passed"]),
        (counted(loop=6), access(), ["FAILED", "passed", "passed"]),
        (counted(timed_part=2.9), access(), ["FAILED", "passed", "passed"]),
        (counted(cycles=0.1), access(), ["passed", "FAILED", "passed"]),
        (counted(call=20), access(), ["passed", "passed", "FAILED"]),
        (counted(call=20), access(user_only=True), ["passed", "passed", "not checked"]),
        (counted(), access(user_only=True), ["passed", "passed", "FAILED"]),
        (counted(), access(instructions="no such"), ["not checked", "passed", "not checked"]),
        ([replace(s, metrics={}) for s in counted()], access(), ["FAILED"] * 3),
        (
            [replace(s, metrics={}, facts={"no_cycles": "shared"}) for s in counted()],
            access(instructions="no such"),
            ["not checked", "not judged", "not checked"],
        ),
    ],
)
def test_counters_must_give_the_known_counts(samples, allowed, expected):
    assert outcomes(counters.judge_counters(samples, allowed)) == expected


def test_a_pmu_that_counts_something_else_fails(bin_dir, monkeypatch, tmp_path):
    try:
        try_event(stand_in_pmu.FAULTS)
    except OSError as error:
        pytest.skip(f"perf_event_open: {error.strerror}")
    monkeypatch.delenv("BYTELAB_COUNTERS", raising=False)
    monkeypatch.setattr("bytelab.execute.counters.access._probe", stand_in_pmu.pmu())
    finding = next(counters.check_counters(tmp_path))
    assert (finding.subject, finding.outcome) == ("counters: instructions", "FAILED")


@pytest.mark.parametrize(
    ("count", "outcome"), [(3294, "passed"), (2999, "FAILED"), (6000, "FAILED")]
)
def test_a_counted_guest_must_give_the_length_of_the_loop(count, outcome):
    sample = Sample("", "verify", "loop", 0, "ok", metrics={"user_instructions": count})
    assert guests.judge_count(sample, 1000).outcome == outcome


def placed(tmp_path):
    return {f.subject.split()[1]: f for f in placements.check_placements(tmp_path)}


def test_the_placements_of_this_machine_hold(bin_dir, tmp_path):
    found = placed(tmp_path)
    assert found["auto"].outcome == found["same-cpu"].outcome == "passed"
    assert set(outcomes(found.values())) <= {"passed", "not checked"}


@two_cpus
def test_stages_that_are_not_pinned_fail(bin_dir, monkeypatch, tmp_path):
    monkeypatch.setattr(Placer, "place", lambda self, name, stages, least=1: [CPUS] * stages)
    assert set(outcomes(placed(tmp_path).values())) == {"FAILED"}


@two_cpus
def test_stages_that_are_pinned_to_the_wrong_cpus_fail(bin_dir, monkeypatch, tmp_path):
    monkeypatch.setattr(Placer, "place", lambda self, name, stages, least=1: [CPUS[:1]] * stages)
    found = placed(tmp_path)
    assert found["same-cpu"].outcome == "passed"
    assert {found[name].outcome for name in ("sibling", "same-l3", "other-l3")} == {"FAILED"}


def made_up_sysfs(monkeypatch, root, files):
    for name, value in files.items():
        (root / "devices" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "devices" / name).write_text(f"{value}\n")
    monkeypatch.setattr(placements, "SYSFS", root)


def test_a_placement_that_sysfs_offers_and_the_lab_skips_fails(monkeypatch, tmp_path):
    names = [
        f"system/cpu/cpu{n}/topology/{of}_siblings_list" for n in "01" for of in ("thread", "core")
    ]
    made_up_sysfs(monkeypatch, tmp_path, dict.fromkeys(names, "0-1"))
    skips = [Sample("", "verify", cell.name, 0, "skipped") for cell in placements.placed_cells()]
    failed = [
        f.subject for f in placements.judge_placements(skips, [0, 1]) if f.outcome == "FAILED"
    ]
    assert failed == ["placement same-cpu", "placement sibling"]


@pytest.mark.parametrize(
    ("name", "cpus", "outcome"),
    [
        ("mixed-cores", (0, 2), "passed"),
        ("mixed-cores", (0, 1), "FAILED"),  # CPU 0 is only a favoured core
        ("mixed-cores", (2, 0), "FAILED"),
        ("same-l3", (0, 1), "passed"),
        ("same-l3", (0, 2), "FAILED"),
    ],
)
def test_only_mixed_cores_may_mix_the_cores_of_a_hybrid_cpu(
    monkeypatch, tmp_path, name, cpus, outcome
):
    files = {"cpu_atom/cpus": 2}
    for cpu, top in enumerate((5200, 5000, 3900)):
        files[f"system/cpu/cpu{cpu}/cpufreq/cpuinfo_max_freq"] = top
        files[f"system/cpu/cpu{cpu}/topology/core_siblings_list"] = "0-2"
    made_up_sysfs(monkeypatch, tmp_path, files)
    facts = {"cpus": "{},{}".format(*cpus)}
    for stage, cpu in zip(("first", "second"), cpus, strict=True):
        facts |= {f"{stage}_began_on": cpu, f"{stage}_ended_on": cpu, f"{stage}_allowed": 1}
    samples = [Sample("", "", c.name, 0, "ok", facts=facts) for c in placements.placed_cells()]
    found = {f.subject: f.outcome for f in placements.judge_placements(samples, [0, 1, 2])}
    assert found[f"placement {name}"] == outcome


def test_every_placement_that_pins_is_checked():
    assert {cell.placement for cell in placements.placed_cells()} == {*PLACEMENTS} - {"free"}


@pytest.mark.parametrize(
    ("read", "outcome"), [("input", "passed"), ("untouched", "FAILED"), ("/dev/zero", "FAILED")]
)
def test_a_footprint_must_show_the_known_files_alone(bin_dir, monkeypatch, tmp_path, read, outcome):
    monkeypatch.setattr(observing, "work", lambda **files: runs.work(**files | {"read": read}))
    assert outcomes(observing.check_watching(tmp_path)) == [outcome]


@pytest.mark.parametrize(
    ("weights", "outcome"),
    [
        ({"hot_loop": 700, "side_loop": 250, "irq": 50}, "passed"),
        ({"hot_loop": 250, "side_loop": 750}, "FAILED"),
        ({"hot_loop": 1000}, "FAILED"),
        ({"[known-work]": 1000}, "FAILED"),
        ({"hot_loop": 30, "side_loop": 10}, "not judged"),
    ],
)
def test_a_profile_must_have_the_hot_function_on_top(weights, outcome):
    stacks = Stacks({("main", name): weight for name, weight in weights.items()})
    profile = SimpleNamespace(stacks=stacks, samples=Counter(weights).total(), event="cycles")
    assert observing.judge_profile(profile).outcome == outcome


@pytest.mark.parametrize(
    ("threads", "outcome"),
    [
        ([({1, 2}, False), ({1}, True), ({2}, True)], "passed"),
        ([({1, 2}, False), ({1}, True), ({1}, True)], "FAILED"),
        ([({1, 2}, True), ({1}, False), ({2}, True)], "FAILED"),
        ([({1, 2}, True), ({1, 2}, True)], "FAILED"),
        ([], "not judged"),
    ],
)
def test_each_vcpu_must_be_pinned_to_a_cpu_of_its_own(threads, outcome):
    seen = [guests.Thread(cpus, 1, ran_guest) for cpus, ran_guest in threads]
    assert guests.judge_pinning(seen, [2, 1]).outcome == outcome


def test_the_threads_of_an_emulator_are_read_from_proc():
    words = ["taskset", "-c", str(CPUS[-1]), sys.executable, "-c", "input()", "-accel", "kvm"]
    with guests._watching_qemu() as threads, subprocess.Popen(words, stdin=subprocess.PIPE) as qemu:
        deadline = time.monotonic() + 60
        while guests.judge_pinning(threads, CPUS[-1:]).outcome != "passed":
            assert time.monotonic() < deadline
            time.sleep(0.01)
        qemu.communicate(b"\n")


def test_a_trial_that_fails_fails_its_check(bin_dir, tmp_path):
    plan = runs.plan_of([runs.own_cell("broken", runs.work(read="/no/such/file"))])
    with pytest.raises(Ended, match="reading /no/such/file") as ended:
        runs.carry_out(plan, tmp_path)
    assert ended.value.outcome == "FAILED"


@pytest.mark.parametrize(("hypervisor", "outcome"), [("kvm", "not checked"), (None, "FAILED")])
def test_kvm_that_opens_and_boots_nothing_fails_on_bare_metal_alone(
    monkeypatch, tmp_path, hypervisor, outcome
):
    monkeypatch.setattr(guests, "_require_tools", lambda: None)
    monkeypatch.setattr(guests, "why_no_kvm", lambda kernel, insistent: "it hung")
    monkeypatch.setattr(guests, "describe_machine", lambda: {"hypervisor": hypervisor})
    monkeypatch.setattr(guests.os, "access", lambda path, mode: True)
    with pytest.raises(Ended, match="it hung") as ended:
        next(guests.check_kvm(tmp_path, None))
    assert ended.value.outcome == outcome


def test_nix_is_not_allowed_to_build_a_kernel(monkeypatch, tmp_path):
    nix = tmp_path / "nix"
    nix.write_text(f'#!/bin/sh\necho "$NIX_CONFIG" >{tmp_path}/settings\nexit 1\n')
    nix.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("BYTELAB_FLAKE", "path:/flake")
    monkeypatch.setenv("NIX_CONFIG", "cores = 1")
    monkeypatch.setattr(guests, "_require_tools", lambda: None)
    with pytest.raises(Ended, match="add `--kernel stock`") as ended:
        next(guests.check_counting(tmp_path, None))
    assert ended.value.outcome == "not checked"
    assert {"cores = 1", "max-jobs = 0"} <= set((tmp_path / "settings").read_text().splitlines())
