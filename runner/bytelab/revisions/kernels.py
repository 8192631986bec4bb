"""Builds revisions of Linux, and chooses between timing and counting them."""

import sys
from collections.abc import Callable
from dataclasses import replace

from bytelab.execute.counters.access import counter_access
from bytelab.execute.counters.required import require_counters
from bytelab.kernels.build import build_commit, build_tree
from bytelab.kernels.catalogue import Kernel
from bytelab.kernels.kbuild import BuildError
from bytelab.kernels.variants import find_variant
from bytelab.revisions.builds.builder import BuildFailed
from bytelab.revisions.git.repository import Repository, Revision
from bytelab.revisions.planning import RunOptions
from bytelab.targets.counted.counter import find_plugin
from bytelab.targets.guest.machine import counting_machine, why_no_kvm
from bytelab.targets.guest.qemu import QEMU, program
from bytelab_analysis.errors import InputError
from bytelab_analysis.modes import COUNTED, KVM
from bytelab_analysis.results.metrics import INSTRUCTIONS, METRICS
from bytelab_analysis.revisions.bisection import short

GUEST_BUDGET_S = 600.0  # for one run under KVM, where every round is a boot


def _say(text: str) -> None:
    print(text, file=sys.stderr)


class KernelBuilder:
    """The kernel cache keeps the objects from one revision to the next."""

    def __init__(self, repository: Repository, variant: str) -> None:
        self._root, self._variant = repository.root, find_variant(variant).name
        self._built: dict[Revision, Kernel] = {}

    def build(self, revision: Revision) -> Kernel:
        if revision not in self._built:
            name = "the work tree" if revision.changes else short(revision.commit)
            try:
                if revision.changes:
                    kernel = build_tree(self._variant, self._root, _say)
                else:
                    kernel = build_commit(self._variant, self._root, revision.commit, _say)
            except BuildError as error:
                raise BuildFailed(f"the build of {name} failed\n{error}") from error
            self._built[revision] = kernel
        return self._built[revision]


def choose_accel(options: RunOptions, first_kernel: Callable[[], Kernel]) -> RunOptions:
    """Returns the options with `kvm` or `count`. Emulated timings could give no verdict.

    Only a trial guest tells whether KVM works, so `first_kernel` is built for it, after all that
    can be checked without a kernel.
    """
    program(QEMU)
    counting_machine()  # refuses a host, or an amount of memory, that no guest can run with
    if options.accel == "auto" and options.metric and METRICS[options.metric].counted:
        options = replace(options, accel=COUNTED.name)
    may_count = options.accel == "auto" and options.metric == INSTRUCTIONS.name
    if may_count and (why := counter_access().missing.get(options.metric)):
        _say(f"Counting instructions in emulated guests, as {why}.")
        options = replace(options, accel=COUNTED.name, budget=None)
    require_counters([options.metric], options.accel)
    if options.accel == COUNTED.name:
        return _checked(options)
    insistent = options.accel == KVM.name
    if insistent:
        _checked(options)
    problem = why_no_kvm(first_kernel, insistent)
    if not problem:
        _say("Timing the kernels under KVM.")
        return replace(options, accel=KVM.name)
    if insistent:
        raise InputError(f"--accel kvm: {problem}. Without KVM, use --accel count")
    unused = " Counts need no --budget." if options.budget else ""
    _say(f"{problem}. So instructions are counted and nothing is timed.{unused}")
    return _checked(replace(options, accel=COUNTED.name, budget=None))


def _checked(options: RunOptions) -> RunOptions:
    is_counted = options.accel == COUNTED.name
    suits_both = options.metric in ("", INSTRUCTIONS.name)
    if not suits_both and METRICS[options.metric].counted != is_counted:
        other = KVM.name if is_counted else COUNTED.name
        raise InputError(f"--metric {options.metric} needs --accel {other}")
    if is_counted:
        find_plugin()
    return options
