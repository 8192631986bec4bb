"""What a run records about its circumstances, and what must not change before it is resumed."""

import platform
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from bytelab.execute.executor import Executor, stage_programs
from bytelab.host.probe import describe_machine
from bytelab.host.tools import tool_version
from bytelab.install import lab
from bytelab.install.caller import caller_environment
from bytelab.install.fingerprint import source_fingerprint
from bytelab.privacy import redact, tokens
from bytelab.restrictions.cgroups import describe_limits
from bytelab.run.needs import tools_of
from bytelab_analysis.errors import InputError
from bytelab_analysis.files.digests import file_sha256
from bytelab_analysis.grouping import footprints
from bytelab_analysis.model import Footprint, Manifest, Plan
from bytelab_analysis.rundir import Run
from bytelab_analysis.rundir.differences import differences

EXPORTED = ("LD_PRELOAD", "GLIBC_TUNABLES", "MALLOC_CONF", "PYTHONPATH")


def exported_now() -> dict[str, str]:
    own = caller_environment()
    return {name: tokens.literal(redact(own[name])) for name in EXPORTED if own.get(name)}


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def build_manifest(plan: Plan, executor: Executor) -> Manifest:
    revision, dirty = lab.source_revision()
    lock = lab.source_root() / "flake.lock"
    found = stage_programs(plan, executor)
    return {
        "bytelab": version("bytelab"),
        "started": now(),
        "seed": plan.seed,
        "source": {
            "revision": revision,
            "dirty": dirty,
            "lock_sha256": file_sha256(lock) if lock.is_file() else None,
            "fingerprint": source_fingerprint(),
        },
        "machine": describe_machine() | describe_limits(),
        "exported": exported_now(),
        "cpus": executor.placer.pool[:16],
        "tools": {name: tool_version(name) for name in tools_of(plan)}
        | {"python": platform.python_version()},
        "build": {
            path.stem: redact(path.read_text()).splitlines()
            for path in sorted(lab.programs_dir().glob("*.flags"))
        },
        "programs": {name: program.sha256 for name, program in found.items()},
        "resolved": {name: program.path for name, program in found.items()},
    }


def add_footprints(run: Run) -> None:
    """Puts into the manifest every program and library that was seen, and the commands' libc."""
    manifest, seen = run.manifest, footprints(run)
    for (*_, target), footprint in seen.items():
        entry: Any = manifest["targets"][target] if run.plan.kind_of(target).own_tree else manifest
        hashes, paths = entry.setdefault("programs", {}), entry.setdefault("resolved", {})
        for name, program in footprint.programs.items():
            key = (
                name
                if paths.get(name, program.path) == program.path
                else f"{name} ({program.path})"
            )
            paths.setdefault(key, program.path)
            hashes.setdefault(key, program.sha256)
    libcs = sorted({name for each in seen.values() for name in each.libc.split(", ") if name})
    if libcs and "machine" in manifest and all(cell.is_users for cell in run.plan.cells):
        manifest["machine"]["libc"] = ", ".join(libcs)


def require_unchanged(manifest: Manifest, plan: Plan, executor: Executor) -> None:
    """Samples from different machines or builds must never meet in one run."""
    current = build_manifest(plan, executor)
    # The other programs, and with them a user's libc, are checked as each cell is watched again.
    if any(cell.is_users for cell in plan.cells):
        current["programs"] = (manifest.get("programs") or {}) | current["programs"]
        current["machine"]["libc"] = manifest.get("machine", {}).get("libc")
    recorded = manifest.get("tools", {})  # a tool that only one side knows of is no change
    current["tools"] = {name: current["tools"].get(name, old) for name, old in recorded.items()}
    keys = ("machine", "cpus", "tools", "programs")
    require_same({k: manifest.get(k) for k in keys}, {k: current.get(k) for k in keys})


def require_same_programs(earlier: Footprint, now: Footprint) -> None:
    """A cell that is watched again, on resuming or in another boot, must run the same programs."""
    fixed = [name for name, program in earlier.programs.items() if not program.rebuilt]
    shared = [name for name in fixed if name in now.programs and not now.programs[name].rebuilt]
    old, new = ({name: each.programs[name].sha256 for name in shared} for each in (earlier, now))
    require_same({"programs": old}, {"programs": new})


def require_same(recorded: Mapping[str, Any], current: Mapping[str, Any]) -> None:
    if changes := differences(recorded, current):
        lines = "".join(f"\n  {key}: was {old}, is {new}" for key, old, new in changes[:10])
        raise InputError(f"the machine or the workloads have changed; start a new run{lines}")
