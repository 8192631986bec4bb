"""What a run records about its circumstances, and what must not change before it is resumed."""

import platform
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from bytelab import lab
from bytelab.execute.executor import Executor
from bytelab.execute.verdicts import NoResult
from bytelab.fingerprint import file_sha256, source_fingerprint
from bytelab.host.probe import describe_machine
from bytelab.host.tools import PURPOSES, tool_version
from bytelab.privacy import hide_home
from bytelab_analysis.differences import differences
from bytelab_analysis.errors import InputError
from bytelab_analysis.model import Manifest, Plan


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def build_manifest(plan: Plan, executor: Executor) -> Manifest:
    revision, dirty = lab.source_revision()
    lock = lab.source_root() / "flake.lock"
    return {
        "bytelab": version("bytelab"),
        "started": now(),
        "seed": plan.seed,
        "source": {"revision": revision, "dirty": dirty, "lock_sha256": file_sha256(lock)}
        | {"fingerprint": source_fingerprint()},
        "machine": describe_machine(),
        "cpus": executor.placer.pool[:16],
        "tools": {name: tool_version(name) for name in PURPOSES}
        | {"python": platform.python_version()},
        "build": {
            path.stem: hide_home(path.read_text()).splitlines()
            for path in sorted(lab.bin_dir().glob("*.flags"))
        },
        "programs": program_hashes(plan, executor),
    }


def require_unchanged(manifest: Manifest, plan: Plan, executor: Executor) -> None:
    """Samples from different machines or builds must never meet in one run."""
    current = build_manifest(plan, executor)
    keys = ("machine", "cpus", "tools", "programs")
    require_same({k: manifest.get(k) for k in keys}, {k: current[k] for k in keys})


def require_same(recorded: Manifest, current: Manifest) -> None:
    if changes := differences(recorded, current):
        lines = "".join(f"\n  {key}: was {old}, is {new}" for key, old, new in changes[:10])
        raise InputError(f"the machine or the workloads have changed; start a new run{lines}")


def program_hashes(plan: Plan, executor: Executor) -> dict[str, str | None]:
    """Of every program that a command names: the stages, and scripts handed to an interpreter."""
    hashes: dict[str, str | None] = {}
    for cell in plan.cells:
        try:
            launch = executor.launch(cell, cell.command)
        except NoResult:
            continue
        for words, stage in zip(cell.command, launch.stages, strict=True):
            if words[0] not in hashes:
                program = stage.argv[len(stage.argv) - len(words)]
                hashes[words[0]] = file_sha256(Path(program))
            for word in words[1:2] if launch.cwd else []:
                if word.endswith((".py", ".sh", ".js", ".rb", ".pl")) and word not in hashes:
                    hashes[word] = file_sha256(Path(launch.cwd or ".", word))
    return dict(sorted(hashes.items()))
