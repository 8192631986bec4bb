"""Every claim of the lab, on a machine like the authors' and on one where all of them fail."""

import json
from dataclasses import replace
from functools import partial

import pytest
from claim_worlds import (
    CLAIMS,
    ENVIRONMENTS,
    EXPERIMENTS,
    World,
    judge_world,
    references,
    refers_to,
)

from bytelab.experiments.narrow import within_tier
from bytelab.run.session import open_session
from bytelab_analysis.model import Footprint, Trial
from bytelab_analysis.perf import layout
from bytelab_analysis.perf.layout import Instruction
from bytelab_analysis.summary import matches

KERNELS = ("stock", "no-psi", "no-mitigations")
ALLOCATORS = [ENVIRONMENTS["system"], ENVIRONMENTS["mimalloc"]]
ISAS = ("avx512", "avx2", "sse2")
REP_MOVSB = Instruction(
    "rep_movs_alternative", 74, True, 0.92, 0.99, "rep movsb %ds:(%rsi),%es:(%rdi)"
)

AUTHORS = World(
    speeds={
        "pipe-ladder/write-read": 3.7,
        "pipe-ladder/vmsplice-read": 12.7,
        "pipe-ladder/vmsplice-splice": 32.8,
        "pipe-ladder/huge-pages": 51,
        "pipe-ladder/busy-loop": 62.5,
        "pipe-ladder/sysbench-read": 15.5,
        "pipe-ladder/write-pv": 15.8,
        "pipe-pages/separate": 30,
        "pipe-pages/untouched": 25,
        "pipe-pages/huge": 51,
        "pipe-pages/huge-untouched": 51,
        "pipe-pages/huge-halves": 41,
        "pipe-ceiling/op=fill": 156,
        "pipe-ceiling/op=vector-copy": 290,
        "pipe-ceiling/op=rep-movsb,size=16K": 142,
        "pipe-ceiling/op=rep-movsb,size=32K": 74.5,
        "pipe-sizes-calls/vmsplice,buffer=32K": 92,
        "pipe-sizes-calls/vmsplice,buffer=64K": 140,
        "pipe-sizes-calls/vmsplice,buffer=128K": 193,
        "pipe-sizes-calls/write,buffer=32K": 15.8,
        "pipe-sizes-calls/write,buffer=64K": 12.1,
        "pipe-sizes-calls/write,buffer=128K": 11.2,
        "gup-pin/pages=huge": 30,
        "fizzbuzz/pv,mode=write": 8.4,
        "fizzbuzz/pv,mode=reuse": 60.8,
        "fizzbuzz-threads/threads=2": 19,
        "fsread-languages/c": 2.6,
        "fsread-languages/c-offset": 7,
        "fsread-languages/rust": 2.7,
        "fsread-languages/rust-offset": 6.6,
        "fsread-languages/rust-jemalloc": 6.4,
        "fsread-languages/rust-jemalloc-16": 2.7,
        "fsread-offsets-tmpfs/offset=16": 3.5,
        "fsread-languages/rust-opendal": 2.6,
        "fsread-languages/python": 4.1,
        "fsread-languages/python-opendal": 1.9,
        **{f"fsread-offsets/offset={offset}": 3.5 for offset in range(17)},
        "fsread-syscall/rust": 3.3,
        "fsread-settings/offset=16": 3.7,
        "memcpy-threshold/size=2113,dst=1": 0.33,
        "memcpy-serenity/copy=serenity-align": 5,
        "memcpy-serenity/copy=serenity-current,size=4096": 0.7,
        "memcpy-page/crossing-unaligned": 0.7,
        "memcpy-mix/copy=serenity-align": 6,
        "memcpy-mix/copy=serenity-shift": 8,
    },
    fields={
        "fsread-languages/rust": {"facts": {"buffer_offset": 16}},
        "fsread-languages/rust-jemalloc-16": {"facts": {"buffer_offset": 16}},
        "fsread-languages/rust-offset": {"facts": {"buffer_offset": 64}},
        "memcpy-threshold/size=2113": {"facts": {"rep": 1}},
        "pipe-reuse/direct": {"facts": {"wrong_bytes": 0}},
        "pipe-reuse/spliced": {"facts": {"wrong_bytes": 65536}},
        **{f"memcpy-fill-isa/{isa}": {"facts": {"rep": 1}} for isa in ISAS},
        "memcpy-kernel-sizes/cpu=fsrm": {"facts": {"percent_under_1k": 95.0}},
    },
    stacks={
        "pipe-ladder/write-read": {"copy": 400, "allocate": 350, "other": 230, "psi": 20},
        "pipe-ladder/write-read@no-psi": {"copy": 400, "allocate": 350, "other": 250},
        "pipe-ladder/write-pv": {"lock": 300, "allocate": 360, "copy": 200, "other": 140},
        "pipe-ladder/busy-loop": {"lock": 370, "pin": 150, "other": 480},
        "fsread-phases/copy": {"copy": 930, "other": 70},
    },
    hottest={"fsread-phases/copy": REP_MOVSB},
    counts={
        "fsread-languages/c": {"L1-dcache-loads": 128e6, "L1-dcache-prefetches": 1.84e6},
        "fsread-languages/c-offset": {"L1-dcache-loads": 14e6, "L1-dcache-prefetches": 0.4e6},
    },
)

# Equal speeds refute each claim of a difference. The entries refute the claims of none.
CONTRARY = World(
    speeds={
        "pipe-sizes-write/pipe=1M,buffer=1M": 25,
        "pipe-readers/vmsplice": 20,
        "memcpy-fill-isa/sse2": 5,
        "fsread-languages/rust-jemalloc": 20,
        "fsread-languages/rust-jemalloc-16": 20,
        "fsread-languages/rust-offset@+mimalloc": 20,
        "fsread-settings/pages=huge,offset=48": 30,
        "memcpy-mix/copy=serenity-shift": 15,
        "memcpy-serenity/copy=serenity-threshold,size=4096": 5,
    },
    fields=AUTHORS.fields
    | {
        "pipe-reuse/spliced": {"facts": {"wrong_bytes": 0}},
        "memcpy-kernel-sizes/file": {"facts": {"percent_under_1k": 94.9}},
    },
    stacks={
        "pipe-ladder/write-read": {"copy": 100, "allocate": 100, "lock": 780, "psi": 20},
        "pipe-ladder/write-pv": {"lock": 50, "allocate": 100, "copy": 850},
        "pipe-ladder/busy-loop": {"lock": 100, "pin": 900},
        "fsread-phases/copy": {"copy": 930, "other": 70},
    },
    hottest={"fsread-phases/copy": replace(REP_MOVSB, text="mov %rax,(%rdi)")},
    counts={
        f"fsread-languages/{name}": {"L1-dcache-loads": 14e6, "L1-dcache-prefetches": 0.4e6}
        for name in ("c", "c-offset")
    },
)


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("worlds")
    return {
        verdict: judge_world(folder / verdict, world, targets=KERNELS, accel="kvm", rounds=6)
        | judge_world(
            folder / f"{verdict}-mimalloc", world, ["read-mimalloc"], environments=ALLOCATORS
        )
        for verdict, world in (("reproduced", AUTHORS), ("contradicted", CONTRARY))
    }


@pytest.mark.parametrize("verdict", ["reproduced", "contradicted"])
@pytest.mark.parametrize("claim", CLAIMS)
def test_each_claim_comes_out_both_ways(judged, claim, verdict):
    judgement = judged[verdict][claim]
    assert judgement.verdict == verdict, judgement
    assert all((judgement.measured, judgement.reason, judgement.evidence))


def test_a_glibc_that_avoids_the_rep_instructions_is_given_as_the_reason(tmp_path):
    cells = ["memcpy-threshold/size=2113", *(f"memcpy-fill-isa/{isa}" for isa in ISAS)]
    world = World(fields={cell: {"facts": {"rep": 0}} for cell in cells})
    for name, found in judge_world(tmp_path, world, ids=["memcpy-threshold", "fill-isa"]).items():
        assert found.verdict == "contradicted", name
        assert "the library and not the CPU" in found.reason


def test_the_kernels_sizes_are_not_judged_outside_a_counted_guest(tmp_path):
    [found] = judge_world(tmp_path, World(), ids=["memcpy-kernel-sizes"]).values()
    assert found.verdict == "not-measured"
    assert "--accel count" in found.reason


def test_a_cpu_whose_rep_movsb_is_fast_is_not_blamed_on_glibc(judged):
    assert "glibc" not in judged["contradicted"]["memcpy-threshold"].reason


def test_settings_cannot_leave_alone_an_offset_effect_that_is_not_there(tmp_path):
    [found] = judge_world(
        tmp_path, World(), ids=["read-settings"], targets=KERNELS, accel="kvm"
    ).values()
    assert found.verdict == "not-measured"
    assert "no effect for a setting to leave alone" in found.reason


@pytest.mark.parametrize("kernels", [(), ("stock", "no-psi")])
def test_claims_are_judged_in_the_unchanged_environment_wherever_it_stands(tmp_path, kernels):
    world = replace(AUTHORS, speeds=AUTHORS.speeds | {"fsread-languages/c@+mimalloc": 50})
    options = {"targets": kernels, "environments": ALLOCATORS[::-1], "accel": "kvm", "rounds": 6}
    ids = ["read-offset", "read-mimalloc", "kernel-psi"]
    found = judge_world(tmp_path, world, ids, **options)
    assert found["read-offset"].verdict == found["read-mimalloc"].verdict == "reproduced"
    assert "mimalloc over system" in found["read-mimalloc"].measured
    assert found["kernel-psi"].verdict == ("reproduced" if kernels else "not-measured")


def test_a_claim_about_glibc_is_not_judged_on_another_libc(tmp_path):
    musl = [ENVIRONMENTS["musl"]]
    [found] = judge_world(tmp_path, AUTHORS, ["memcpy-threshold"], environments=musl).values()
    assert found.verdict == "not-measured"
    assert "--environment system" in found.reason


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"footprint": Footprint(unaffected="it is static")}, "no effect on rust-offset"),
        ({"footprint": Footprint(not_loaded=["libmimalloc.so"])}, "was not loaded"),
        ({"facts": {"buffer_offset": 48}}, "buffer_offset 64, and reported 48"),
    ],
)
def test_an_allocator_or_an_offset_that_was_not_observed_is_no_evidence(tmp_path, fields, reason):
    seen = {"fsread-languages/rust-offset@+mimalloc": {"facts": {"buffer_offset": 64}} | fields}
    world = replace(AUTHORS, fields=AUTHORS.fields | seen)
    [found] = judge_world(tmp_path, world, ["read-mimalloc"], environments=ALLOCATORS).values()
    assert found.verdict == "not-measured"
    assert reason in found.reason


def test_the_kernels_copy_is_not_judged_by_counts_of_user_space(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "Count", partial(layout.Count, user_only=True))
    [found] = judge_world(tmp_path, AUTHORS, ids=["read-counters"]).values()
    assert found.verdict == "not-measured"
    assert "user" in found.reason


def test_all_43_are_declared_and_none_is_in_decimal_units():
    assert len(CLAIMS) == 43
    assert not [name for name, claim in CLAIMS.items() if "GB/s" in claim.published]


def test_every_claim_refers_to_cells_and_sweep_points_that_exist():
    cells = [cell for definition in EXPERIMENTS for cell, _ in definition.cells]
    reported = {}
    with open_session() as session:
        for reference in references():
            [cell] = [cell for cell in cells if refers_to(reference, cell)]
            if reference.params.keys() == cell.params.keys():
                continue
            if cell.id not in reported:
                brief = replace(cell, duration_ms=1, check=[])
                reported[cell.id] = session.executor.run(brief, Trial("1", cell.id, 0))
            samples = reported[cell.id]
            if any(sample.status != "skipped" for sample in samples):
                assert sum(matches(s.params, reference.params) for s in samples) == 1, reference
    assert reported


def test_a_default_run_with_no_pmu_or_kernels_can_decide_most_claims_despite_noise(tmp_path):
    no_pmu = {name: dict.fromkeys(counts) for name, counts in AUTHORS.counts.items()}
    world = replace(AUTHORS, counts=no_pmu, event="cpu-clock")
    default = within_tier(EXPERIMENTS, "default")
    found = judge_world(tmp_path / "run", world, experiments=default, noise=0.15)

    assert sum(each.verdict == "reproduced" for each in found.values()) >= 22
    assert not [each for each in found.values() if each.verdict == "contradicted"]
    lacking = {name: each.reason for name, each in found.items() if each.verdict == "not-measured"}
    assert lacking.keys() == {
        "read-opendal",
        "read-counters",
        "read-settings",
        "read-mimalloc",
        "kernel-psi",
        "memcpy-kernel-sizes",
    }
    assert "--environment system --environment mimalloc" in lacking["read-mimalloc"]
    assert "tier default" in lacking["read-opendal"]
    assert "--full" in lacking["read-opendal"]
    assert "no PMU" in lacking["read-counters"]
    assert "--kernel no-mitigations" in lacking["read-settings"]
    assert "--kernel no-psi" in lacking["kernel-psi"]


def test_emulation_decides_profiles_and_facts_but_no_timing(tmp_path):
    found = judge_world(tmp_path / "run", AUTHORS, targets=KERNELS, accel="tcg", rounds=1)
    del found["read-mimalloc"]  # it needs environments
    for name, judgement in found.items():
        claim = CLAIMS[name]
        if claim.faster or claim.no_faster or claim.same or claim.same_ratio:
            assert (judgement.verdict, "KVM" in judgement.reason) == ("not-measured", True)
        else:
            assert judgement.verdict == "reproduced"


def test_a_real_run_carries_its_claims_into_the_export(bytelab):
    bytelab("run", "pipe-reuse", "--rounds", 1, "--no-profile", "--out", "run")
    exported = json.loads(bytelab("export", "run", "--format", "json").stdout)
    claims = {claim["id"]: claim for claim in exported["claims"]}
    assert claims.keys() == CLAIMS.keys()
    assert claims["pipe-reuse"]["evidence"] == ["pipe-reuse"]
    assert "bytelab run pipe-ladder" in claims["pipe-busy"]["reason"]
