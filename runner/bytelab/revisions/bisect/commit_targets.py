"""The two ways from commits to targets: a build on the host, or a kernel for a guest."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal, Protocol

from bytelab.kernels.build import build_tree
from bytelab.kernels.catalogue import Kernel
from bytelab.kernels.kbuild import BuildError
from bytelab.revisions.builds.builder import Builder, BuildFailed
from bytelab.revisions.git.clone import Clone
from bytelab.revisions.git.repository import Revision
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
    """One checkout serves every commit, and the kernel cache keeps the objects between them."""

    kind = KERNEL
    budget_s = 600.0  # every round is a boot

    def __init__(self, clone: Clone, variant: str) -> None:
        self._clone, self._variant = clone, variant
        self._built: dict[str, Kernel] = {}

    @contextlib.contextmanager
    def targets(
        self, commits: Sequence[str], layouts: LayoutUse = "none"
    ) -> Iterator[TargetFactory]:
        yield partial(open_targets, built={short(c): self._kernel(c) for c in commits})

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
