"""Sorts stacks by what they spend time on, by the function names of Linux 5.x to 7.x.

The innermost frame that is known decides, so the cgroup charge inside an allocation counts as
cgroup. A spinlock counts for whatever took it, and as a lock only if that is nothing known.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, get_args

from bytelab_analysis.perf.layout import KERNEL_MARK

Category = Literal[
    "copy",
    "allocate and zero",
    "lock",
    "wake and schedule",
    "pin pages",
    "cgroup",
    "PSI",
    "mitigations",
    "network",
    "io_uring",
    "other",
]
CATEGORIES: tuple[Category, ...] = get_args(Category)

_INTERRUPT = r"""
    asm_(sysvec_\w+|common_interrupt) | (apic_timer|common)_interrupt | ret_from_intr | do_IRQ
    | el[01][ht]?_(64_)?irq\w*"""

# Each pattern must match a whole name, less its leading underscores. The first match counts.
_NAMES: dict[Category, str] = {
    "mitigations": r"""
        x86_(indirect|return)_\w+ | srso_\w+ | (retbleed|zen|call_depth)_(return_thunk|untrain_ret)
        | its_\w*thunk\w* | entry_(ibpb|untrain_ret) | write_ibpb | clear_bhb_\w+ | cond_mitigation
        | cond_ibpb | (x86|mds)_clear_cpu_buffers | speculation_ctrl_update\w* | l1d_flush_\w+
        | spectre_(bhb|v\d)_\w+ | bp_harden\w+ | call_(smc|hvc)_arch_workaround_\d
        | tramp_(vectors|exit\w*)""",
    "PSI": r"psi_\w+ | record_times",
    "cgroup": r"""
        \w*(mem_cgroup|memcg|obj_cgroup|objcg)\w* | cgroup_\w+ | cpuacct_\w+ | css_rstat_\w+
        | page_counter_\w+ | (consume|refill|drain)(_obj)?_stock | try_charge | commit_charge
        | uncharge_(batch|page|folio) | propagate_protected_usage""",
    "pin pages": r"""
        (internal_)?(get|pin|unpin)_user_pages?\w* | gup_(?!test)\w+ | lockless_pages_from_mm
        | iov_iter_(get|extract)_\w*pages\w* | try_(grab|get)_(folio|page|compound_head)\w*
        | follow_(page|huge|trans_huge|p[mu4]d)\w*""",
    "copy": r"""
        (arch_|raw_)?copy_(to|from)_(user|iter)\w* | copy_(page|folio)_(to|from)_iter\w*
        | copy_user_\w+ | copy_(mc_\w+|page|page_rep|highpage) | copy(in|out) | rep_movs_alternative
        | (pi_)?mem(cpy|move|pcpy)\w*""",
    "allocate and zero": r"""
        (alloc|free)_(frozen_|unref_)?(pages?|folios?)\w* | get_(page_from_freelist|free_pages)\w*
        | (vma_)?alloc_(anon_|zeroed_\w+_)?folio\w* | folio_(alloc\w*|put|zero_user) | put_page
        | vma_alloc_anon_folio_pmd | rmqueue\w* | free_(pcppages_bulk|one_page) | release_pages
        | (prep_new|post_alloc|kernel_init)_\w+ | (pi_)?clear_(huge_|sub|user_)?pages?\w*
        | (pi_)?memset\w* | anon_pipe_(get|put)_page\w* | kv?[mzc]alloc\w* | kv?free
        | do_(huge_pmd_)?anonymous_page | handle_mm_fault | (libc_|rjem_|je_)?(malloc|calloc)
        | kmem_cache_\w+ | int_(malloc|free) | cfree""",
    "wake and schedule": r"""
        (io_|preempt_)?schedule\w* | (try_to_|default_|autoremove_)?wake_(up|function)\w* | ttwu_\w+
        | (en|de)queue_(task|entit)\w* | pick_(next_)?task\w* | select_(task_rq|idle)\w*
        | finish_(task_switch|wait) | (cpu_)?switch_(to|mm)\w* | context_switch | prepare_to_wait\w*
        | (x64_sys_|arm64_sys_|do_)?sched_yield | do_sys_sched_yield | pollwake | sched_balance_\w+
        | newidle_balance""",
    "lock": r"""
        (rt_)?mutex_\w+ | osq_\w+ | rwsem_\w+ | (down|up)_(read|write)\w* | pipe_(double_|un)?lock
        | pthread_(mutex|spin|rwlock)_\w+ | lll_lock_\w+""",
    "network": r"""
        (tcp|udp|ip|ipv4|ip6|ipv6|inet6?|unix|sock|sk|skb|scm|netif|napi|nf|nft|loopback)_\w+
        | (alloc|kfree|consume)_skb\w* | (lock|release)_sock\w* | net_[rt]x_action | process_backlog
        | dev_(queue|hard_start)_xmit | (x64_|arm64_|se_|do_)?sys_(send|recv)(to|from|m?msg)""",
    "io_uring": r"io_(?!serial|apic|watchdog)\w+ | \w*sys_io_uring_\w+ | create_io_\w+",
    # An interrupt's work has nothing to do with the code that it interrupted.
    "other": _INTERRUPT + "| handle_softirqs | do_softirq | softirqentry_text_start",
}
_PATTERNS = {category: re.compile(names, re.VERBOSE) for category, names in _NAMES.items()}
_SPINLOCK = re.compile(r"(do_)?raw_(spin|read|write)_\w+|\w*queued_(spin|read|write)_\w+")
# A pipe's own spinlock is the _irq kind. The _irqsave kind right below pipe code is a wait queue's,
# whose wake-up function has left the stack by a tail call.
_WAIT_QUEUE = re.compile(r"\w*(pipe|splice)\w*;_raw_spin_(lock_irqsave|unlock_irqrestore)")
_INTERRUPTS = re.compile(_INTERRUPT, re.VERBOSE)
# What io_uring asks of a file is the work that read and write ask of it too.
_FILE_WORK = re.compile(r"\w+_(read|write)_iter|(iomap|filemap|blk|ext4|xfs|btrfs|shmem)_\w+")
_CLONE = re.compile(r"(\.(constprop|isra|part|cold|llvm|lto_priv)(\.\d+)?)+$|@.*")


def function_name(frame: str) -> str:
    """`__mutex_lock.constprop.0_[k]` is `__mutex_lock`."""
    return _CLONE.sub("", frame.removesuffix(KERNEL_MARK))


@lru_cache(maxsize=1 << 16)
def _kind(frame: str) -> Category | Literal["spinlock"] | None:
    name = function_name(frame).lstrip("_")
    if _SPINLOCK.fullmatch(name):
        return "spinlock"
    return next((kind for kind, pattern in _PATTERNS.items() if pattern.fullmatch(name)), None)


def _any_is(pattern: re.Pattern[str], frames: Sequence[str]) -> bool:
    return any(pattern.fullmatch(function_name(frame).lstrip("_")) for frame in frames)


def categorise(stack: Sequence[str]) -> Category:
    """`stack` goes from the root to the leaf."""
    fallback: Category = "other"
    for depth in reversed(range(len(stack))):
        kind = _kind(stack[depth])
        if kind == "spinlock":
            call = ";".join(map(function_name, stack[depth - 1 : depth + 1]))
            if _WAIT_QUEUE.fullmatch(call):
                return "wake and schedule"
            fallback = "lock"
        elif kind == "network" and _any_is(_INTERRUPTS, stack[:depth]):
            return "other"  # a network card's traffic; loopback receives inside the sender's call
        elif kind == "io_uring" and _any_is(_FILE_WORK, stack[depth:]):
            return fallback
        elif kind:
            return kind
    return fallback
