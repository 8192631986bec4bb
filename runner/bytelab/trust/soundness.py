"""Refuses a run that the lab cannot have written, before its names reach a path or a terminal."""

import re
from collections.abc import Callable, Iterator

import msgspec

from bytelab.environments.catalogue import flaw
from bytelab.experiments.schema import MAX_WARMUP, Name
from bytelab.host.placement import is_placement
from bytelab.kernels.catalogue import parse_name
from bytelab.plan import MAX_ROUNDS, MAX_TRIALS
from bytelab_analysis.errors import InputError
from bytelab_analysis.harnesses.scores import HARNESSES
from bytelab_analysis.model import NATIVE, WITH, Cell, Plan
from bytelab_analysis.modes import GUEST_ACCELS
from bytelab_analysis.revisions.gate import BASE, HEAD
from bytelab_analysis.rundir import Run
from bytelab_analysis.target_kinds import BUILD, ENVIRONMENT, HOST, KERNEL, TargetKind

_MAX_SECONDS = 86_400
_MAX_TURN_MS = 60_000
_TARGET_NAME = re.compile(r"\w[\w.+@-]{0,127}", re.ASCII)  # it becomes part of a file's name
# A kind that has a catalogue refuses a name that is not in it, with an InputError.
_CATALOGUES: dict[TargetKind, Callable[[str], object]] = {KERNEL: parse_name}


def require_sound(plan: Plan, label: str, gate_too: bool = False) -> None:
    """`gate_too` is for a replay, which builds a gate's two sides again."""
    if plan.compares_revisions and not (gate_too and plan.kind == "gate"):
        remedy = f"run `bytelab {plan.kind}` again"
        raise InputError(f"{label} compares two builds, which are gone; {remedy}")
    if not plan.trials:
        raise InputError(f"{label} has no trials to run; was it imported?")
    if fault := next(_faults(plan), None):
        raise InputError(f"{label}: the plan is damaged: {fault}")


def require_no_links(run: Run) -> None:
    """Adding to a run would write through them, to wherever they lead."""
    if link := next((path for path in run.path.rglob("*") if path.is_symlink()), None):
        raise InputError(f"{str(link)!r} is a symbolic link, which no run holds; remove it")


def _faults(plan: Plan) -> Iterator[str]:
    if len(plan.trials) > MAX_TRIALS or not 0 < plan.rounds <= MAX_ROUNDS:
        yield f"the limits are {MAX_TRIALS:,} trials and {MAX_ROUNDS:,} rounds"
    if plan.accel not in GUEST_ACCELS:
        yield f"accel is {plan.accel!r}"
    if not plan.targets:
        yield "it has no targets"
    yield from _target_faults(plan)
    for experiment in plan.experiments:
        if not _is_name(experiment.name) or not _is_name(experiment.family):
            yield f"an experiment is called {experiment.name!r}, of {experiment.family!r}"
    experiments = {experiment.name for experiment in plan.experiments}
    for cell in plan.cells:
        if cell.experiment not in experiments or not _can_run(cell):
            yield f"the cell {cell.name!r} of {cell.experiment!r} is malformed"
    cells = {cell.id for cell in plan.cells}
    if len(cells) < len(plan.cells) or len({t.id for t in plan.trials}) < len(plan.trials):
        yield "a cell or a trial appears twice"
    for trial in plan.trials:
        known = trial.cell in cells and trial.target in plan.targets
        if not (known and 0 <= trial.round < MAX_ROUNDS and re.fullmatch("[0-9a-f]{12}", trial.id)):
            yield f"the trial {trial.id!r} is malformed"


def _is_name(text: str) -> bool:
    try:
        msgspec.convert(text, Name)
    except msgspec.ValidationError:
        return False
    return text.isprintable()


def _target_faults(plan: Plan) -> Iterator[str]:
    environments = [environment.name for environment in plan.environments]
    for environment in plan.environments:
        if [NATIVE, *environments].count(environment.name) > 1 or flaw(environment):
            yield f"the environment {environment.name!r} is malformed"
    if plan.compares_revisions:
        kinds = {plan.target_kinds.get(name) for name in plan.targets}
        if plan.targets != [BASE, HEAD] or kinds not in ({BUILD.name}, {KERNEL.name}):
            yield f"a gate compares {plan.targets!r}"
        return
    for name in plan.targets:
        if name != NATIVE and name not in plan.target_kinds:
            yield f"the target {name!r} is of no kind"
            continue
        kind, (own, _, environment_name) = plan.kind_of(name), name.rpartition(WITH)
        if kind is ENVIRONMENT:
            is_known = name in environments
        elif environments:
            is_known = kind is KERNEL and environment_name in environments and _names_one(own, kind)
        else:
            is_known = _names_one(name, kind)
        if not is_known:
            yield f"no {kind.name} is called {name!r}"


def _names_one(name: str, kind: TargetKind) -> bool:
    """Whether a command line could have asked for a target of this kind by this name."""
    if kind is HOST:
        return name == NATIVE
    if not (kind.flag and _TARGET_NAME.fullmatch(name)):
        return False
    try:
        _CATALOGUES.get(kind, str)(name)
    except InputError:
        return False
    return True


def _can_run(cell: Cell) -> bool:
    stages = [words for pipeline in cell.pipelines.values() for words in pipeline]
    texts = [cell.cwd, *cell.env, *cell.env.values(), *(word for s in stages for word in s)]
    texts += [cell.stdin, *cell.cold]
    return (
        bool(cell.command)
        and all(stages)
        and (cell.timer == "score") == bool(cell.score)
        and (not cell.score or bool(cell.score.pattern) or cell.score.format in HARNESSES)
        and not any("\0" in text for text in texts)
        and is_placement(cell.placement)
        and 0 < cell.timeout_s <= _MAX_SECONDS
        and min(cell.bytes, cell.duration_ms) >= 0
        and 0 <= cell.warmup <= MAX_WARMUP
        and all(0 <= ms <= _MAX_TURN_MS for ms in (cell.turn_ms, cell.settle_ms))
    )
