"""Where each kind of rule draws its lines, and what it says when it cannot be applied."""

import pytest
from claim_worlds import World, judge_world

from bytelab_analysis.claims.definitions import load_claim_definitions
from bytelab_analysis.claims.judge import judge_claims
from bytelab_analysis.errors import InputError
from bytelab_analysis.perf.layout import Instruction
from bytelab_analysis.rundir import SAMPLES, load_run
from bytelab_analysis.summary import Summary

HEAD = """
[[article]]
author = "A"
title = "T"
hardware = "H"
[[article.claim]]
id = "x"
statement = "S"
"""


@pytest.fixture
def judge(tmp_path):
    def judge_one(claim, world, **options):
        return judge_world(tmp_path / "run", world, [claim], **options)[claim]

    return judge_one


def rejudge(path, change):
    run = load_run(path)
    change(run)
    [judgement] = judge_claims(Summary(run))
    return judgement


@pytest.mark.parametrize(
    ("ratios", "verdict"),
    [
        ([1.1, 1.2, 1.3], "reproduced"),  # the same direction, at a fraction of the published 2.68
        ([0.9, 1.0, 1.04], "contradicted"),
        ([0.8, 1.0, 1.3], "contradicted"),  # no sign of a gain, and no room for a large one
        ([1.0, 1.3, 1.5], "inconclusive"),  # a likely gain is never called contradicted
        ([0.5, 1.0, 1.6], "inconclusive"),
    ],
)
def test_a_gain_is_judged_by_its_interval(judge, tmp_path, ratios, verdict):
    def speed_up(run):
        for sample in run.samples:
            if sample.cell == "c-offset":
                sample.ns = round(sample.ns / ratios[sample.round % 3])

    judge("read-offset", World(), noise=0, rounds=9)
    assert rejudge(tmp_path / "run", speed_up).verdict == verdict


@pytest.mark.parametrize(
    ("gain", "size", "label"),
    [
        (1.06, "smaller", "reproduced, but smaller"),
        (2.2, "agrees", "reproduced"),
        (9, "larger", "reproduced, but larger"),
    ],
)
def test_the_size_of_a_gain_is_judged_in_new_plans_only(judge, tmp_path, gain, size, label):
    def speed_up(run):
        for sample in run.samples:
            sample.ns = round(sample.ns / gain) if sample.cell == "c-offset" else sample.ns

    def as_released(run):
        speed_up(run)
        del run.plan.claims[0]["sized"]

    judge("read-offset", World(), noise=0)
    found = rejudge(tmp_path / "run", speed_up)
    assert (found.verdict, found.size, found.label) == ("reproduced", size, label)
    assert "the published 2.68x" in found.reason
    assert rejudge(tmp_path / "run", as_released).label == "reproduced"


def test_the_measured_figure_stands_beside_the_published_one(judge):
    found = judge("read-offset", World({"fsread-languages/c-offset": 20}), noise=0)
    assert found.measured == "c-offset over c: 2.00x (2.00 to 2.00), 20.0 GiB/s against 10.0 GiB/s"
    assert (found.published, found.source.author) == ("2.68x", "Xuanwo")


def test_five_rounds_decide_no_timing(judge):
    found = judge("read-offset", World({"fsread-languages/c-offset": 99}), rounds=5)
    assert (found.verdict, "under 6 rounds" in found.reason) == ("inconclusive", True)


@pytest.mark.parametrize(("claim", "noise"), [("pipe-tuning", 0.6), ("memcpy-mix", 0.2)])
def test_noise_is_not_taken_for_sameness(judge, claim, noise):
    assert judge(claim, World(), noise=noise).verdict == "inconclusive"


@pytest.mark.parametrize("status", ["skipped", "failed", "timeout"])
def test_a_sweep_that_did_not_run_gives_its_reason(judge, status):
    world = World(fields={"fsread-offsets/offset=64": {"status": status, "reason": "no disk"}})
    found = judge("read-range", world)
    assert (found.verdict, found.measured) == ("not-measured", "")
    assert found.reason.endswith(": no disk")


@pytest.mark.parametrize(("sse2", "verdict"), [(10, "not-measured"), (3, "contradicted")])
def test_a_part_can_refute_a_claim_but_only_the_whole_confirms_it(judge, sse2, verdict):
    fields = {f"memcpy-fill-isa/{isa}": {"facts": {"rep": 1}} for isa in ("avx2", "sse2")}
    fields["memcpy-fill-isa/avx512"] = {"status": "skipped", "reason": "no AVX-512"}
    found = judge("fill-isa", World({"memcpy-fill-isa/sse2": sse2}, fields))
    assert found.verdict == verdict
    assert found.measured.startswith("sse2 over avx2")


def test_settings_that_change_both_speeds_alike_leave_the_ratio_alone(judge):
    speeds = {"fsread-settings/pages=huge": 30, "fsread-settings/pages=huge,offset=16": 10}
    speeds["fsread-settings/pages=small,offset=48"] = 30
    options = {"targets": ("stock", "no-mitigations"), "accel": "kvm"}
    assert judge("read-settings", World(speeds), **options).verdict == "reproduced"


@pytest.mark.parametrize(
    ("stacks", "verdict"),
    [
        ({"copy": 52, "lock": 48}, "inconclusive"),
        ({"copy": 5200, "lock": 4800}, "reproduced"),
        ({"copy": 9}, "inconclusive"),
    ],
)
def test_a_share_is_only_as_sure_as_its_number_of_samples(judge, stacks, verdict):
    world = World(stacks={"pipe-ladder/write-read": stacks})
    assert judge("pipe-write-profile", world).verdict == verdict


def test_a_run_without_the_perf_pass_says_so(judge):
    assert "--no-profile" in judge("pipe-write-profile", World()).reason


def test_a_timer_that_misses_psi_does_not_refute_it(judge):
    world = World(stacks={"pipe-ladder/write-read": {"copy": 9000}}, event="cpu-clock")
    found = judge("kernel-psi", world, targets=("stock", "no-psi"), accel="kvm")
    assert (found.verdict, "interrupts off" in found.reason) == ("not-measured", True)


def test_an_instruction_that_cannot_be_read_is_located_but_not_judged(judge):
    hottest = Instruction("rep_movs_alternative", 74, True, 0.9, 1, why_no_text="no /proc/kcore")
    cell = "fsread-phases/copy"
    found = judge("read-instruction", World(stacks={cell: {"copy": 500}}, hottest={cell: hottest}))
    assert (found.verdict, "/proc/kcore" in found.reason) == ("not-measured", True)
    assert "rep_movs_alternative+0x4a" in found.measured


def test_an_interrupted_run_points_to_resume(judge, tmp_path):
    judge("read-offset", World())
    (tmp_path / "run" / SAMPLES).write_text("")
    assert "bytelab resume" in rejudge(tmp_path / "run", lambda run: None).reason


def test_a_run_is_judged_by_the_rules_in_its_own_plan(judge, tmp_path):
    assert judge("read-offset", World({"fsread-languages/c-offset": 20})).verdict == "reproduced"
    stricter = rejudge(tmp_path / "run", lambda run: run.plan.claims[0]["faster"][0].update(by=3))
    assert stricter.verdict == "contradicted"
    with pytest.raises(InputError, match=r"plan\.json: damaged"):
        rejudge(tmp_path / "run", lambda run: run.plan.claims[0].pop("faster"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no rule"),
        ('fastr = [{ cell = "a/b", than = "a/c" }]', "did you mean 'faster'"),
        ('faster = [{ cell = "b", than = "a/c" }]', "EXPERIMENT/CELL"),
        ('faster = [{ cell = "a/{size}", than = "a/c" }]', "`each`"),
        ('faster = [{ cell = "a/b", than = "a/b" }]', "with itself"),
        ('faster = [{ cell = "a/b", than = "a/c", by = 0.5 }]', ">= 1"),
        ('share = [{ cell = "a/b", of = ["locks"], above = 0.5 }]', "did you mean 'lock'"),
        ('share = [{ cell = "a/b", of = ["lock"] }]', "`above` or `below`"),
        ('instruction = [{ cell = "a/b", text = "(", above = 0.5 }]', "regular expression"),
    ],
)
def test_a_mistake_in_a_claims_file_names_the_file_and_the_remedy(tmp_path, text, message):
    path = tmp_path / "claims.toml"
    path.write_text(HEAD + text)
    with pytest.raises(InputError, match=message) as raised:
        load_claim_definitions([path])
    assert str(path) in str(raised.value)


def test_two_claims_cannot_share_an_id(tmp_path):
    path = tmp_path / "claims.toml"
    path.write_text(2 * (HEAD + 'faster = [{ cell = "a/b", than = "a/c" }]'))
    with pytest.raises(InputError, match="two claims are called 'x'"):
        load_claim_definitions([path])
