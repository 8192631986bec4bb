"""Shares and flamegraphs, from stacks that are made up."""

import re
import shutil
import sys
from xml.etree import ElementTree

import pytest

from bytelab_analysis.errors import InputError
from bytelab_analysis.importing import import_files
from bytelab_analysis.profiles import (
    NoFlamegraph,
    Profiles,
    Stacks,
    write_differential,
    write_flamegraph,
)
from bytelab_analysis.rundir import load_run

HOSTILE = "</title><script>alert(1)</script> & ]]> \"'"


@pytest.fixture
def profiles_of(tmp_path):
    def make(*texts):
        files = [tmp_path / f"{n}.txt" for n in range(len(texts))]
        for file, text in zip(files, texts, strict=True):
            file.write_text(text)
        import_files(files, tmp_path / "run", {}, "", str)
        return sorted(Profiles(load_run(tmp_path / "run")).all, key=lambda p: p.cell)

    return make


@pytest.mark.parametrize(
    ("stack", "category"),
    [
        ("pipe_write;copy_page_from_iter;copy_user_enhanced_fast_string", "copy"),
        ("anon_pipe_read;_copy_to_iter;rep_movs_alternative", "copy"),
        ("pipe_read;__arch_copy_to_user", "copy"),
        ("main;__memmove_avx_unaligned_erms", "copy"),
        ("pipe_write;__alloc_pages_nodemask;clear_page_erms", "allocate and zero"),
        ("anon_pipe_write;__alloc_frozen_pages_noprof;_raw_spin_trylock", "allocate and zero"),
        ("_copy_to_iter;asm_exc_page_fault;handle_mm_fault;__pi_clear_page", "allocate and zero"),
        ("pipe_write;__alloc_pages;__memcg_kmem_charge_page;try_charge_memcg", "cgroup"),
        ("pipe_write;__mutex_lock.constprop.0;osq_lock", "lock"),
        ("pipe_write;_raw_spin_lock_irq;__pv_queued_spin_lock_slowpath", "lock"),
        ("pipe_write;__wake_up_sync_key;_raw_spin_unlock_irqrestore", "wake and schedule"),
        ("anon_pipe_write;_raw_spin_unlock_irqrestore", "wake and schedule"),
        ("pipe_read;__mutex_lock;schedule;finish_task_switch.isra.0", "wake and schedule"),
        ("schedule;psi_task_switch;psi_group_change;sched_clock", "PSI"),
        ("iter_to_pipe;iov_iter_get_pages;gup_pgd_range", "pin pages"),
        ("iov_iter_get_pages2;gup_fast_fallback;try_grab_folio_fast", "pin pages"),
        ("_copy_to_iter;srso_alias_safe_ret", "mitigations"),
        ("entry_SYSCALL_64;clear_bhb_loop", "mitigations"),
        ("_copy_to_iter;asm_sysvec_apic_timer_interrupt;hrtimer_interrupt", "other"),
        ("do_syscall_64;vfs_write", "other"),
    ],
)
def test_a_stack_falls_in_its_category_on_old_and_new_kernels(stack, category):
    marked = ";".join(f"{frame}_[k]" for frame in stack.split(";"))
    assert Stacks.from_folded([f"{marked} 3"]).categories[category] == 1


def test_shares_go_by_weight_and_count_a_recursive_frame_once():
    stacks = Stacks.from_folded(
        ["a;pipe_write_[k];pipe_write_[k];copyin_[k] 6", "a;anon_pipe_write_[k] 2", "a;[pv] 2"]
    )
    assert stacks.share_under("(anon_)?pipe_write") == 0.8
    assert stacks.under("(anon_)?pipe_write").categories["copy"] == 0.75
    assert stacks.share_under("pipe") == 0
    assert stacks.unknown_share == 0.2


def test_a_flamegraph_is_repeatable_offline_and_keeps_text_as_text(profiles_of, tmp_path):
    [profile] = profiles_of(f"app;{HOSTILE}\x1b 5\napp;read;vfs_read_[k] 5\n")
    for name in ("a.svg", "b.svg"):
        write_flamegraph(profile, tmp_path / name, f"-{HOSTILE}\0", HOSTILE)
    svg = (tmp_path / "a.svg").read_text()
    assert svg == (tmp_path / "b.svg").read_text()
    elements = list(ElementTree.fromstring(svg).iter())
    assert not any("alert" in e.text for e in elements if e.tag.endswith("script"))
    assert sum(HOSTILE in (element.text or "") for element in elements) >= 3
    assert not re.search(r"(href|src)=\"http", svg)


def test_a_differential_compares_shares_and_not_totals(profiles_of, tmp_path):
    before, after = profiles_of("a;grew 100\na;shrank 300\n", "a;grew 30\na;shrank 10\n")
    write_differential(before, after, tmp_path / "d.svg", "change")
    svg = (tmp_path / "d.svg").read_text()
    assert re.search(r"grew \([^)]*\+50\.00%\)", svg)
    assert re.search(r"shrank \([^)]*-50\.00%\)", svg)


def test_different_events_get_no_differential(profiles_of, tmp_path):
    pair = profiles_of(*(f"a 1 1.0: 1 {e}:\n\t1 f (/a)\n" for e in ("cycles", "cpu-clock")))
    with pytest.raises(NoFlamegraph, match="cannot be compared"):
        write_differential(*pair, tmp_path / "d.svg", "change")


def test_without_inferno_the_reason_names_it(profiles_of, tmp_path, monkeypatch):
    [profile] = profiles_of("a;b 1\n")
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    for name in ("PATH", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    with pytest.raises(NoFlamegraph, match="inferno-flamegraph was not found"):
        write_flamegraph(profile, tmp_path / "a.svg", "title")


def test_a_run_cannot_name_stacks_outside_its_folder(profiles_of, tmp_path):
    [profile] = profiles_of("a;b 1\n")
    [record] = profile.path.parent.glob("*.json")
    shutil.copy(profile.path, tmp_path / "outside.folded")
    record.write_text(record.read_text().replace(profile.file, "../../outside.folded"))
    with pytest.raises(InputError, match="damaged"):
        Profiles(load_run(tmp_path / "run"))
