"""What a run records about its circumstances, and what must not change before it is resumed."""

import platform
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from bytelab import lab
from bytelab.execute import programs
from bytelab.execute.executor import Executor
from bytelab.fingerprint import file_sha256, source_fingerprint
from bytelab.host.probe import describe_machine
from bytelab.host.tools import PURPOSES, tool_version
from bytelab.privacy import redact
from bytelab_analysis.differences import differences
from bytelab_analysis.errors import InputError
from bytelab_analysis.model import Manifest, Plan


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def build_manifest(plan: Plan, executor: Executor) -> Manifest:
    revision, dirty = lab.source_revision()
    lock = lab.source_root() / "flake.lock"
    found = programs.identify(plan, executor)
    return {
        "bytelab": version("bytelab"),
        "started": now(),
        "seed": plan.seed,
        "source": {
            "revision": revision,
            "dirty": dirty,
            "lock_sha256": file_sha256(lock),
            "fingerprint": source_fingerprint(),
        },
        "machine": describe_machine(),
        "cpus": executor.placer.pool[:16],
        "tools": {name: tool_version(name) for name in PURPOSES}
        | {"python": platform.python_version()},
        "build": {
            path.stem: redact(path.read_text()).splitlines()
            for path in sorted(lab.bin_dir().glob("*.flags"))
        },
        "programs": found.hashes,
        "resolved": found.resolved,
    }


def require_unchanged(manifest: Manifest, plan: Plan, executor: Executor) -> None:
    """Samples from different machines or builds must never meet in one run."""
    current = build_manifest(plan, executor)
    current["programs"] = programs.recheck(manifest.get("programs") or {}, plan, executor)
    recorded = manifest.get("tools", {})  # an earlier release may have used other tools
    current["tools"] = {name: current["tools"].get(name, old) for name, old in recorded.items()}
    keys = ("machine", "cpus", "tools", "programs")
    require_same({k: manifest.get(k) for k in keys}, {k: current.get(k) for k in keys})


def require_same(recorded: Mapping[str, Any], current: Mapping[str, Any]) -> None:
    if changes := differences(recorded, current):
        lines = "".join(f"\n  {key}: was {old}, is {new}" for key, old, new in changes[:10])
        raise InputError(f"the machine or the workloads have changed; start a new run{lines}")
