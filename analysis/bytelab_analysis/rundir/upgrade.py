"""Gives an old run, in memory, what the present format states outright. Its files stay as is."""

import contextlib
import tomllib
from dataclasses import replace
from pathlib import Path

import msgspec

from bytelab_analysis.model import NATIVE, Experiment, Manifest, Plan, RunKind, Sample
from bytelab_analysis.target_kinds import BUILD, HOST, KERNEL

_WORDING = Path(__file__).with_name("format_1_wording.toml")


class _GateOutcome(msgspec.Struct):
    margin: float


def upgrade(path: Path, manifest: Manifest, plan: Plan, samples: list[Sample]) -> None:
    if manifest["format"] == 1:
        _upgrade_format_1(path, manifest, plan, samples)
    add_target_kinds(plan)


def add_target_kinds(plan: Plan) -> None:
    """A plan that states no kinds is of format 1, where a target was the host or a kernel.

    A replay has kept such a plan in a run of a later format, and a program may still make one.
    """
    if not plan.target_kinds:
        kinds = {name: HOST if name == NATIVE else KERNEL for name in plan.targets}
        plan.target_kinds = {name: kind.name for name, kind in kinds.items()}


def _upgrade_format_1(path: Path, manifest: Manifest, plan: Plan, samples: list[Sample]) -> None:
    plan.kind = _kind(manifest, plan)
    plan.headlines_only = plan.kind == "bench-all"
    if plan.kind != "import":
        plan.experiments = _with_wording(plan.experiments)
    if plan.kind == "gate":
        plan.target_kinds = dict.fromkeys(plan.targets, BUILD.name)
        with contextlib.suppress(OSError, msgspec.MsgspecError):  # an unfinished gate has none
            outcome = msgspec.json.decode((path / "gate.json").read_bytes(), type=_GateOutcome)
            plan.margin = outcome.margin
        # Such a gate measured only its suspects afresh. The screening is all that the others have.
        afresh = {(s.experiment, s.cell) for s in samples if not s.screen}
        for sample in samples:
            sample.screen &= (sample.experiment, sample.cell) in afresh


def _with_wording(experiments: list[Experiment]) -> list[Experiment]:
    """Gives the lab's own experiments the labels and advice that a plan of format 1 lacks."""
    wording = tomllib.loads(_WORDING.read_text(encoding="utf-8"))
    return [e if e.source else replace(e, **wording.get(e.name, {})) for e in experiments]


def _kind(manifest: Manifest, plan: Plan) -> RunKind:
    if "imported" in manifest:
        return "import"
    if plan.targets == ["base", "head"]:
        return "gate"
    if plan.cliffs or plan.tier != "default":
        return "bench-all"
    from_command_line = any(each.source == "the command line" for each in plan.experiments)
    return "measure" if from_command_line else "run"
