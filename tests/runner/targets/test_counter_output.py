"""What the host makes of the counter's lines, and what it keeps of them."""

import io
import random
from dataclasses import replace

import pytest

from bytelab.experiments.catalogue import builtin
from bytelab.targets.counted import kept
from bytelab.targets.counted.cells import into_boots, paces_itself
from bytelab.targets.counted.copies import copy_facts, why_copies_are_hidden
from bytelab.targets.counted.counter import Counts, read_parts, sites_of
from bytelab.targets.counted.hidden import Hidden
from bytelab.targets.counted.profile import make_profile
from bytelab.targets.counted.reach import Reach
from bytelab.targets.counted.symbols import Symbols
from bytelab.targets.patches import ChangedCode

SYMBOLS = Symbols(
    "1000 T pipe_write\n2000 T _raw_spin_lock\n3000 T schedule\n3100 T __switch_to_asm\n"
    "4000 T rep_movs_alternative\n5000 T entry\n5002 T after_entry\n5002 t alias\n"
)
LINES = """run 1
block 1 1000 1004 90 4889e5 e800000000
at 0 1 10 0 0 0
block 2 1009 100c 0faee8 c3
at 0 2 4 0 0 0
call 1 0 1004
block 3 2000 2006 31c0 f00fb117 c3
at 1 3 10 0 0 0
call 2 1 3010
block 4 3100 3100 55
at 2 4 2 0 0 0
block 5 4000 4003 4889d1 f3a4
at 1 5 3 300 300 100
block 6 5000 5002 90 90 90
at 0 6 1 0 0 0
record 7 1 8 0
"""


def part_of(text):
    [part] = read_parts(text.splitlines(True))[1]
    return part


def test_a_block_counts_for_each_of_its_instructions_in_the_function_that_has_it():
    part = part_of(LINES)
    assert (part.kernel, part.user) == (Counts(79, 300, 300, 100), Counts(7, 1, 8, 0))
    profile = make_profile([part, part], SYMBOLS, Hidden(SYMBOLS))
    weights = {";".join(s).replace("_[k]", ""): n for s, n in profile.stacks.weights.items()}
    assert weights == {
        "pipe_write": 76,
        "pipe_write;_raw_spin_lock": 60,
        "pipe_write;schedule;__switch_to_asm": 4,
        "pipe_write;rep_movs_alternative": 12,
        "entry": 4,
        "after_entry": 2,
    }
    assert (profile.hottest.function, profile.hottest.offset) == ("rep_movs_alternative", 3)


def test_copies_belong_to_their_own_record_and_a_share_is_rounded_down():
    copies = "copies 1023 0 1 9499 9717477\ncopies 1024 1 0 1 1024\ncopies 4097 1 1 500 9718501\n"
    first, second = read_parts(f"run 1\n{copies}record 1 0 0 0\nrecord 1 0 0 0\n".splitlines(True))[
        1
    ]
    assert copy_facts(first) == {
        "copies": 10_000,
        "percent_under_256": 0,
        "percent_under_1k": 94.9,
        "percent_of_4k": 0,
        "percent_over_4k": 5,
        "percent_aligned": 99.9,
        "percent_with_user": 5,
        "percent_of_bytes_under_1k": 49.9,
    }
    assert copy_facts(second) == {"copies": 0}


def test_a_kernel_that_copies_in_a_loop_gets_no_sizes():
    assert "copies in rep_movs_alternative" in why_copies_are_hidden([part_of(LINES)], SYMBOLS)
    assert not why_copies_are_hidden([part_of(LINES.replace("4000 4003", "1100 1103"))], SYMBOLS)


def test_cells_that_ask_for_copies_share_no_boot_with_others():
    cells = [cell for each in builtin() for cell, _ in each.cells if cell.experiment[:3] == "mem"]
    kinds = [{cell.copies for cell in boot} for boot in into_boots(cells)]
    assert kinds.count({True}) == 1
    assert {True, False} not in kinds


def test_hidden_work_is_counted_at_the_function_that_asked_for_it():
    part, hidden = part_of(LINES), Hidden(SYMBOLS)
    totals = {"locked": 10, "barriers": 4, "switches": 2, "misaligned_bytes": 100}
    assert hidden.totals(part) == totals
    assert hidden.by_place(sites_of([part])) == {
        "barriers": {"pipe_write": 4},
        "bulk_bytes": {"rep_movs_alternative in pipe_write": 300},
        "locked": {"_raw_spin_lock in pipe_write": 10},
        "misaligned_bytes": {"rep_movs_alternative in pipe_write": 100},
        "switches": {"pipe_write": 2},
    }


@pytest.mark.parametrize(
    ("code", "kinds"),
    [
        ("f0ff4334", ["locked"]),  # lock incl 0x34(%rbx)
        ("66f00fb117", ["locked"]),  # lock cmpxchg %dx,(%rdi)
        ("48874718", ["locked"]),  # xchg %rax,0x18(%rdi)
        ("4887c7", []),  # xchg %rax,%rdi
        ("3eff4334", []),  # incl, with its lock prefix taken out
        ("65480fb117", []),  # cmpxchg on a variable of this CPU
        ("b8f0000000", []),  # mov $0xf0,%eax
        ("0faef0", ["barriers"]),  # mfence
        ("0faef8", ["barriers"]),  # sfence
        ("f0834424fc00", ["barriers"]),  # lock addl $0,-4(%rsp)
        ("f083042400", ["barriers"]),  # lock addl $0,(%rsp)
        ("f0834424fc01", ["locked"]),  # lock addl $1,-4(%rsp)
        ("0fae38", []),  # clflush (%rax)
        ("f30faee8", []),  # incsspd %eax
    ],
)
def test_locked_operations_and_barriers_are_told_by_their_code(code, kinds):
    part = part_of(f"run 1\nblock 1 1000 1000 {code}\nat 0 1 1 0 0 0\nrecord 0 0 0 0\n")
    assert [kind for kind, n in Hidden(SYMBOLS).totals(part).items() if n] == kinds


def test_a_function_is_reached_as_often_as_its_changed_code_ran():
    def reached(*changed):
        return Reach([ChangedCode(*each) for each in changed], SYMBOLS).of(part_of(LINES))

    assert reached(("pipe_write", [(9, 12)]), ("absent", [(0, 9)])) == {"pipe_write": 4}
    assert reached(("pipe_write", [(1, 4), (9, 12)])) == {"pipe_write": 10}
    assert reached(("pipe_write", [(40, 50)]), ("schedule", [(0, 99)])) == {"pipe_write": 0}
    assert reached(("alias", [(0, 1)])) == {"alias": 1}


def test_running_a_static_function_does_not_reach_a_change_to_its_namesake():
    symbols = Symbols("1000 t show\n2000 T other\n9000 t show\n")
    reaches = [Reach([ChangedCode("show", [(0, 1)], which)], symbols) for which in ([1, 0], [0, 1])]
    assert [reach.of(part_of(LINES)) for reach in reaches] == [{"show": 10}, {}]


@pytest.mark.parametrize("seed", range(20))
def test_output_that_is_cut_anywhere_gives_the_whole_parts_before_the_cut(seed):
    chance = random.Random(seed)
    counts = [chance.randrange(1 << 40) for _ in range(5)]
    text = "run 1\nblock 1 1000 1001 90 c3\n"
    text += "".join(f"at 0 1 {n} 0 0 0\nrecord 1 0 0 0\n" for n in counts)
    text = text[: chance.randrange(len(text))]
    parts = read_parts(text.splitlines(True))[1]
    whole = text.count("record 1 0 0 0\n")
    assert [part.kernel.executions for part in parts] == [2 * n for n in counts[:whole]]


def test_only_a_command_that_does_less_in_both_spaces_paces_itself():
    def part(user, kernel):
        text = f"run 1\nblock 1 1000 1000 90\nat 0 1 {kernel} 0 0 0\nprocesses {user} 0 0 0\n"
        return part_of(text)

    rounds = [part(1000, 9000), part(1010, 9300)]
    assert paces_itself(part(600, 5000), rounds)
    assert not paces_itself(part(1000, 9400), rounds)
    assert not paces_itself(part(1000, 7000), rounds)  # its tasks took fewer turns


def test_the_labs_cells_share_boots_and_a_users_experiments_do_not():
    own = [cell for definition in builtin() for cell, _ in definition.cells]
    assert [len(boot) for boot in into_boots(own[:8])] == [8]
    assert [len(boot) for boot in into_boots(own[:37])] == [19, 18]
    theirs = [replace(own[0], experiment=name, cwd="/home") for name in "aaaaaaab"]
    assert [len(boot) for boot in into_boots(theirs)] == [4, 3, 1]


def test_counts_are_kept_by_all_of_their_inputs_until_the_cache_is_full(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    inputs = [(["a"], b"x", b"y"), (["b"], b"x", b"y"), (["a"], b"xy", b""), (["a"], b"x", b"z")]
    keys = [kept.key_of(command, [*map(io.BytesIO, files)]) for command, *files in inputs]
    assert len(set(keys)) == len(keys)
    kept.keep(keys[0], b"replies\n", b"counts\n")
    assert [*map(kept.recall, keys[:2])] == [(b"replies\n", b"counts\n"), None]
    [file] = (tmp_path / "bytelab/counts").iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    assert kept.recall(keys[0]) is None
    monkeypatch.setattr(kept, "_MOST_BYTES", 1500)
    for key in keys:
        kept.keep(key, b"replies\n", random.Random(1).randbytes(1000))
    assert sum(bool(kept.recall(key)) for key in keys) == 1
