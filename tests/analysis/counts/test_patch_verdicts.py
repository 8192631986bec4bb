"""How a counted cell on two kernels is judged: its metric, its doubts, and what people are told."""

import io
import json
import random
from dataclasses import replace
from pathlib import Path

import pytest
from rich.console import Console

from bytelab.commands._publish import regression_status
from bytelab_analysis.compare import compare_runs
from bytelab_analysis.counts import changes, coverage
from bytelab_analysis.decisions.regressions import standing
from bytelab_analysis.document.to_terminal import write_blocks
from bytelab_analysis.export import export_run
from bytelab_analysis.model import Footprint
from bytelab_analysis.report.brief import brief_account
from bytelab_analysis.results.metrics import (
    BARRIERS,
    BULK_BYTES,
    HIDDEN_COUNTS,
    KERNEL_INSTRUCTIONS,
    LOCKED,
    SWITCHES,
)
from bytelab_analysis.stats import Estimate, verdict
from bytelab_analysis.summary import Summary
from bytelab_analysis.wording.floors import why_no_ratio
from bytelab_analysis.wording.ratios import ratio_and_verdict, spell_ratio, verdict_of
from patched_kernel import BASE, HEAD, PAGES, PIPE, patched_run, plus

# The base has 1,800 kernel instructions, 8,192 bulk bytes and 8 locked operations for each page.
SPINLOCK = plus(kernel_instructions=11, locked={"_raw_spin_lock_irq in pipe_write": 1})
LFENCE = plus(kernel_instructions=14, barriers={"_copy_from_user": 1})
MISALIGNED = plus(misaligned_bytes={"copy_page_to_iter": 4096})
ZEROED = plus(kernel_instructions=20, bulk_bytes={"clear_page_erms": 6472})
NO_COPIES = PIPE | {"bulk_bytes": {}}
INSTRUCTIONS, BULK = KERNEL_INSTRUCTIONS.label, BULK_BYTES.label


def across(run):
    return [comparison for comparison in Summary(run).comparisons if comparison.across_targets]


def judged(folder, head, base=PIPE, **options):
    [found] = across(patched_run(folder, {"only": head}, base, **options))
    return found


def terminal(run, width=200):
    out = Console(width=width, file=io.StringIO(), force_terminal=True, color_system=None)
    write_blocks(brief_account(run), out)
    return out.file.getvalue()


def exported(run, name):
    export_run(run, name, out := io.StringIO())
    return out.getvalue()


def nowhere(*_):
    return {}


CASES = {
    "nothing": (PIPE, PIPE, INSTRUCTIONS, "same"),
    "a spinlock more": (PIPE, SPINLOCK, INSTRUCTIONS, "doubt: blind"),
    "a spinlock less": (SPINLOCK, PIPE, INSTRUCTIONS, "doubt: blind"),
    "a barrier more": (PIPE, LFENCE, INSTRUCTIONS, "doubt: blind"),
    "an aligned copy": (MISALIGNED, plus(kernel_instructions=5), INSTRUCTIONS, "doubt: blind"),
    "a dear alignment": (MISALIGNED, plus(kernel_instructions=60), INSTRUCTIONS, "doubt: blind"),
    "more switches": (PIPE, plus(switches=0.01), INSTRUCTIONS, "doubt: blind"),
    "a lock for work": (
        PIPE,
        plus(kernel_instructions=-50, locked=1),
        INSTRUCTIONS,
        "doubt: blind",
    ),
    "a lock and work": (PIPE, plus(kernel_instructions=50, locked=1), INSTRUCTIONS, "more"),
    "twice the work": (SPINLOCK, plus(kernel_instructions=1800), INSTRUCTIONS, "more"),
    "a rare lock": (PIPE, plus(locked=0.085), INSTRUCTIONS, "same"),
    "a rare barrier": (PIPE, plus(barriers=0.05), INSTRUCTIONS, "same"),
    "a handful of switches": (PIPE, plus(switches=8 / PAGES), INSTRUCTIONS, "same"),
    "locks in some rounds": (PIPE, plus(locked=[0, 1, 1]), INSTRUCTIONS, "same"),
    "a misaligned string": (PIPE, plus(misaligned_bytes=60), INSTRUCTIONS, "same"),
    "a zeroed page": (PIPE, ZEROED, BULK, "more"),
    "a page not zeroed": (ZEROED, PIPE, BULK, "less"),
    "a first copy": (NO_COPIES, PIPE, BULK, "more"),
    "a copy in most rounds": (PIPE, plus(bulk_bytes=[0, 4096, 4096]), BULK, "inconclusive"),
    "a small memset": (NO_COPIES, plus(NO_COPIES, bulk_bytes=256), INSTRUCTIONS, "same"),
    "a copy and more": (PIPE, plus(kernel_instructions=900, bulk_bytes=4096), INSTRUCTIONS, "more"),
    "a copy for as much work": (ZEROED, plus(kernel_instructions=200), BULK, "doubt: blind"),
    "a copy for more work": (ZEROED, plus(kernel_instructions=300), INSTRUCTIONS, "doubt: blind"),
    "a copy for a little work": (ZEROED, plus(kernel_instructions=60), BULK, "less"),
    "a copy for much work": (ZEROED, plus(kernel_instructions=900), INSTRUCTIONS, "more"),
}


@pytest.mark.parametrize(("base", "head", "label", "word"), CASES.values(), ids=CASES)
def test_a_cell_is_judged_by_what_moved(tmp_path, base, head, label, word):
    found = judged(tmp_path, head, base)
    assert (found.metric.label, verdict_of(found)) == (label, word)


def test_blind_says_what_changed_and_where_and_how_to_time_it(tmp_path):
    run = patched_run(tmp_path, {"only": LFENCE})
    [doubt] = across(run)[0].doubts
    assert doubt.sentence == (
        "barriers rose from 0 to 256 per MiB (_copy_from_user), "
        "while kernel instructions stayed within the margin"
    )
    assert doubt.remedy.endswith(f"pipes.toml --kernel {BASE} --kernel {HEAD} --accel kvm")
    assert regression_status(Summary(run)) == 3
    [in_memory] = across(replace(run, path=Path(), manifest={}))[0].doubts
    assert in_memory.sentence == doubt.sentence.replace(" (_copy_from_user)", "")


def test_zero_is_a_count_and_never_enters_a_ratio(tmp_path):
    run = patched_run(tmp_path, {"a": LFENCE, "b": PIPE, "c": plus(barriers=[0, 0, 1])})
    more, same, sometimes = (found.by(BARRIERS) for found in across(run))
    assert (more.verdict, why_no_ratio(more)) == ("slower", "from 0 to 256 per MiB")
    assert ratio_and_verdict(same) == "1.000x (1.000 to 1.000) same"
    assert ratio_and_verdict(sometimes) == "inconclusive"
    compared = [
        c for c in json.loads(exported(run, "json"))["comparisons"] if c["kind"] == "kernel"
    ]
    assert [c["metrics"][BARRIERS.name]["ratio"] for c in compared] == [None, 1, None]


def test_the_exports_have_the_hidden_counts(tmp_path):
    run = patched_run(tmp_path, {"only": SPINLOCK})
    for name in ("json", "csv", "bencher"):
        assert all(metric.name in exported(run, name) for metric in HIDDEN_COUNTS)
    assert f"{9 / 4096:.9g} locked-operations" in exported(run, "benchstat")


@pytest.mark.parametrize(
    ("head", "metric", "word"),
    [
        (ZEROED, KERNEL_INSTRUCTIONS, "more"),
        (SPINLOCK, KERNEL_INSTRUCTIONS, "doubt: blind"),
        (SPINLOCK, LOCKED, "more"),
        (SPINLOCK, SWITCHES, "same"),
    ],
)
def test_a_metric_that_was_asked_for_is_obeyed(tmp_path, head, metric, word):
    found = judged(tmp_path, head, metric=metric.name)
    assert (found.metric, verdict_of(found)) == (metric, word)


def test_a_run_without_the_hidden_counts_is_judged_by_its_instructions(tmp_path):
    head, base = (dict([*counts.items()][:3]) for counts in (ZEROED, PIPE))
    found = judged(tmp_path, head, base, reached=lambda *_: None, changed=None)
    assert (found.metric, found.ratio.median) == (KERNEL_INSTRUCTIONS, pytest.approx(1800 / 1820))


def test_separate_runs_are_judged_alike(tmp_path):
    old = patched_run(tmp_path / "old", {"a": PIPE, "b": PIPE}, reached=nowhere)
    new = patched_run(tmp_path / "new", {"a": SPINLOCK, "b": ZEROED}, reached=nowhere)
    found = [(c.metric.label, verdict_of(c)) for c in compare_runs(old, new, 0.01).changes]
    assert found[1:] == [(INSTRUCTIONS, "same"), (INSTRUCTIONS, "doubt: blind"), (BULK, "more")]


@pytest.mark.parametrize(
    ("on_base", "on_head", "head", "word"),
    [
        ({}, {}, PIPE, "doubt: not-exercised"),
        ({"pipe_write": 0}, {"pipe_write": 0}, PIPE, "doubt: not-exercised"),
        ({}, {}, plus(kernel_instructions=[0, 40, 40]), "doubt: not-exercised"),
        ({"of_another_patch": 5}, {}, PIPE, "doubt: not-exercised"),
        ({"pipe_write": 5}, {}, PIPE, "same"),
        ({}, {"pipe_write": 1}, PIPE, "same"),
        (None, None, PIPE, "same"),
        ({}, {}, plus(kernel_instructions=40), "more"),
        ({}, {}, ZEROED, "more"),
        ({}, {}, MISALIGNED, "doubt: blind"),
    ],
)
def test_a_cell_that_ran_no_changed_code_is_not_exercised(tmp_path, on_base, on_head, head, word):
    found = judged(tmp_path, head, reached=lambda _, on: on_head if on == HEAD else on_base)
    assert verdict_of(found) == word


@pytest.mark.parametrize(
    ("counted", "times", "word"),
    [
        ("whole processes", 20, "doubt: not-exercised"),
        ("whole processes", 21, "same"),
        ("timed part", 1, "same"),
    ],
)
def test_what_a_process_runs_as_it_starts_is_no_exercise(tmp_path, counted, times, word):
    fields = {"facts": {"counted": counted}}
    run = patched_run(
        tmp_path, {"a": PIPE}, reached=lambda *_: {"pipe_write": times}, fields=fields
    )
    assert verdict_of(across(run)[0]) == word


def test_a_patch_that_no_cell_exercised_does_not_pass(tmp_path):
    cells = {"a": PIPE, "b": PIPE}
    some = patched_run(tmp_path / "some", cells, reached=lambda c, _: {"pipe_write": int(c == "a")})
    none = patched_run(tmp_path / "none", cells, reached=nowhere)
    assert [*map(standing, across(some))] == ["passed", "unexercised"]
    assert [regression_status(Summary(run)) for run in (some, none)] == [0, 3]
    assert verdict_of(across(none)[0].by(LOCKED)) == "doubt: not-exercised"


def test_coverage_names_who_ran_each_function_and_what_nothing_ran(tmp_path):
    def reached(cell, target):
        if cell == "b":
            return {"entered": 0, "pipe_write": 0}
        return {"pipe_write": 7} if target == HEAD else {"pipe_write": 5, "removed": 2}

    changed = ["entered", "idle", "pipe_write", "removed"]
    run = patched_run(tmp_path, {"a": PIPE, "b": PIPE}, reached=reached, changed=changed)
    found = coverage(Summary(run))
    assert found.by_function == {"pipe_write": {("pipes", "a"): 7}, "removed": {("pipes", "a"): 2}}
    assert (found.unreached, found.entered) == (["entered", "idle"], ["entered"])
    untraced = [replace(sample, reached=None) for sample in run.samples]
    assert coverage(Summary(replace(run, samples=untraced))) is None


def test_each_count_that_moved_has_its_places(tmp_path):
    head = plus(SPINLOCK, kernel_instructions={"pipe_read": 4}, switches=[0, 0.001, -0.001])
    [found] = changes(Summary(patched_run(tmp_path, {"only": head})))
    assert {name: [(s.name, s.change * 4096) for s in at] for name, at in found.places.items()} == {
        LOCKED.name: [("_raw_spin_lock_irq in pipe_write", 1)]
    }
    assert [(s.name, s.patched) for s in found.functions] == [
        ("pipe_write", True),
        ("pipe_read", False),
    ]


def test_a_change_under_the_margin_shows_its_functions_but_noise_does_not(tmp_path):
    cells = {"small": plus(kernel_instructions=5), "idle": plus(kernel_instructions={"tick": 5})}
    run = patched_run(tmp_path, cells, reached=lambda c, _: {"pipe_write": int(c == "small")})
    said = terminal(run)
    assert "1.003x the kernel instructions (same)" in said
    assert "pipe_write (patched)" in said
    assert "tick " not in said


def test_every_medium_leads_with_the_count_that_moved(tmp_path):
    run = patched_run(tmp_path, {"zeroed": ZEROED, "locked": SPINLOCK})
    said = terminal(run, 80)
    assert said.count(f"{BASE}  ") == 1  # its table is in one piece
    assert max(map(len, said.splitlines())) <= 80
    for text in (said, exported(run, "markdown"), exported(run, "summary")):
        words = " ".join(text.replace("\\", "").split())
        for wanted in ("1.79x", "in bulk bytes", "1.006x", "_raw_spin_lock_irq in pipe_write"):
            assert wanted in words


def test_a_command_that_runs_for_a_set_time_gets_no_ratio_and_no_functions(tmp_path):
    paced = {"footprint": Footprint(paces_itself=True)}
    run = patched_run(
        tmp_path, {"timed": plus(kernel_instructions={"alloc_pages": -540})}, fields=paced
    )
    [found] = across(run)
    assert (verdict_of(found), changes(Summary(run))) == ("doubt: unequal-work", [])
    assert 'a score whose unit is "ops"' in found.doubts[0].remedy
    assert "0.700x" not in terminal(run) + exported(run, "markdown") + exported(run, "summary")


def test_one_figure_is_never_both_the_same_and_more():
    draw, words = random.Random(1), {}
    for _ in range(2000):
        gain = draw.choice([1.01, 1 / 1.01]) + draw.uniform(-1, 1) * 10 ** -draw.randint(2, 4)
        ratio = Estimate(gain, gain, gain, 3)
        figure, word = spell_ratio(ratio, KERNEL_INSTRUCTIONS, 0.01).figure, verdict(ratio, 0.01)
        assert words.setdefault(figure, word) == word, figure
