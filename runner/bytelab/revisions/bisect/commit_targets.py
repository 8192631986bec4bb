"""The two ways from commits to targets: a build on the host, or a kernel for a guest."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal, Protocol

from bytelab.revisions.builds.builder import Builder
from bytelab.revisions.git.repository import Revision
from bytelab.revisions.kernels import GUEST_BUDGET_S, KernelBuilder
from bytelab.revisions.luck.measuring import laid_out
from bytelab.targets.build import BuiltRevision
from bytelab.targets.factory import TargetFactory, open_targets
from bytelab_analysis.revisions.bisection import short
from bytelab_analysis.target_kinds import BUILD, KERNEL, TargetKind

# Whether cells run over several layouts. If that is `required`, one that cannot is left out.
LayoutUse = Literal["none", "wanted", "required"]


class Maker(Protocol):
    kind: TargetKind
    budget_s: float  # for one run, unless --budget says otherwise

    def targets(
        self, commits: Sequence[str], layouts: LayoutUse = "none"
    ) -> contextlib.AbstractContextManager[TargetFactory]:
        """Builds the commits, as targets named by their short ids. Raises BuildFailed."""


class HostBuilds:
    kind = BUILD
    budget_s = 45.0

    def __init__(self, builder: Builder) -> None:
        self._builder = builder

    @contextlib.contextmanager
    def targets(
        self, commits: Sequence[str], layouts: LayoutUse = "none"
    ) -> Iterator[TargetFactory]:
        with contextlib.ExitStack() as stack:
            builds = {c: stack.enter_context(self._builder.open(Revision(c))) for c in commits}
            root = self._builder.repository.root
            built = {short(c): BuiltRevision(build, root) for c, build in builds.items()}
            if layouts == "none":
                yield partial(open_targets, built=built)
            else:
                yield stack.enter_context(laid_out(self._builder, built, layouts == "required"))


class KernelBuilds:
    kind = KERNEL
    budget_s = GUEST_BUDGET_S

    def __init__(self, builder: KernelBuilder) -> None:
        self._builder = builder

    @contextlib.contextmanager
    def targets(
        self, commits: Sequence[str], layouts: LayoutUse = "none"
    ) -> Iterator[TargetFactory]:
        built = {short(commit): self._builder.build(Revision(commit)) for commit in commits}
        yield partial(open_targets, built=built)
