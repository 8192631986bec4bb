"""Builds as the targets of a run: each has an executor of its own, and all share the host."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bytelab.execute.programs import identify
from bytelab.gate.builds import Build
from bytelab.gate.planning import folder_in
from bytelab.privacy import redact
from bytelab.session import Session
from bytelab.targets import NativeTarget, Target
from bytelab_analysis.model import Plan


def build_targets(builds: Mapping[str, Build], plan: Plan, session: Session) -> list[Target]:
    return [_BuildTarget(name, builds[name], plan, session) for name in plan.targets]


class _BuildTarget(NativeTarget):
    def __init__(self, name: str, build: Build, plan: Plan, session: Session) -> None:
        super().__init__(session.executor_for(build.tree, build.workloads), name)
        self._build, self._plan = build, plan
        for folder in filter(None, {folder_in(build.tree, cell) for cell in plan.cells}):
            folder.mkdir(parents=True, exist_ok=True)  # the revision may be older than the folder

    def describe(self, run: Path) -> dict[str, Any]:
        build = self._build
        flags = sorted(build.workloads.glob("*.flags")) if build.workloads else []
        return super().describe(run) | {
            "revision": str(build.revision),
            "programs": identify(self._plan, self.executor).hashes,
            "build": {path.stem: redact(path.read_text()).splitlines() for path in flags},
        }
