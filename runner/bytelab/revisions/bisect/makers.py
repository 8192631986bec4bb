"""The two ways from commits to targets: a build on the host, or a kernel for a guest."""

import contextlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Protocol

from bytelab.driver import TargetFactory
from bytelab.kernels.build import build_tree
from bytelab.kernels.catalogue import Kernel
from bytelab.kernels.kbuild import BuildError
from bytelab.revisions.builds.builder import Builder, BuildFailed
from bytelab.revisions.git.clone import Clone
from bytelab.revisions.git.repository import Revision
from bytelab.run.session import Session
from bytelab.targets.build import build_targets
from bytelab.targets.guest.target import guest_targets
from bytelab.targets.host import Target
from bytelab_analysis.model import Plan, TargetKind
from bytelab_analysis.revisions.bisection import short


class Maker(Protocol):
    kind: TargetKind

    def targets(self, commits: Sequence[str]) -> contextlib.AbstractContextManager[TargetFactory]:
        """Named by their short ids. Raises BuildFailed."""


class HostBuilds:
    kind: TargetKind = "build"

    def __init__(self, builder: Builder) -> None:
        self._builder = builder

    @contextlib.contextmanager
    def targets(self, commits: Sequence[str]) -> Iterator[TargetFactory]:
        with contextlib.ExitStack() as stack:
            opened = {
                short(c): stack.enter_context(self._builder.open(Revision(c))) for c in commits
            }
            yield partial(build_targets, opened, self._builder.repository.root)


class KernelBuilds:
    """One checkout serves every commit, and the kernel cache keeps the objects between them."""

    kind: TargetKind = "kernel"

    def __init__(self, clone: Clone, variant: str) -> None:
        self._clone, self._variant = clone, variant
        self._built: dict[str, Kernel] = {}

    @contextlib.contextmanager
    def targets(self, commits: Sequence[str]) -> Iterator[TargetFactory]:
        yield partial(_guests, {short(commit): self._kernel(commit) for commit in commits})

    def _kernel(self, commit: str) -> Kernel:
        if commit not in self._built:
            print(f"building {short(commit)}", file=sys.stderr)
            self._clone.switch_to(commit)
            try:
                say = partial(print, file=sys.stderr)
                self._built[commit] = build_tree(self._variant, self._clone.root, say)
            except BuildError as error:
                raise BuildFailed(f"the build of {short(commit)} failed\n{error}") from error
        return self._built[commit]


def _guests(kernels: Mapping[str, Kernel], plan: Plan, session: Session) -> list[Target]:
    """Emulated timings get no verdict, so where `auto` would emulate, this refuses."""
    return guest_targets(kernels, "count" if plan.accel == "count" else "kvm", session)
