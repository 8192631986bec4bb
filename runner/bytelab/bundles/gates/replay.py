"""What a gate adds to a bundle, and its replay.

Its targets are `base` and `head`, both builds or both kernels. Paths under `<tree>` in a footprint
come from the commits, so they are neither checked nor carried as files.
"""

import os
import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from bytelab.bundles.gates.packing import pack_builds
from bytelab.bundles.gates.sources import PACK, Sources, carried_name
from bytelab.bundles.parts import Findings, Packing
from bytelab.execute.workspace import open_workspace
from bytelab.kernels.catalogue import Kernel
from bytelab.privacy import redact, tokens
from bytelab.privacy.spellings import spell, variable_of
from bytelab.revisions.builds.builder import Builder
from bytelab.revisions.builds.redirects import revealed
from bytelab.revisions.gate.kernel import judge_kernels
from bytelab.revisions.gate.recipes import changes_of, variables_again
from bytelab.revisions.gate.running import judge_builds
from bytelab.revisions.gate.saved import replayable_gate
from bytelab.revisions.gate.showing import print_gate, print_side_by_side
from bytelab.targets.build import BuiltRevision
from bytelab_analysis.errors import InputError
from bytelab_analysis.files.digests import file_sha256
from bytelab_analysis.files.text import printable
from bytelab_analysis.model import Plan
from bytelab_analysis.results.doubts import BLIND
from bytelab_analysis.revisions.bisection import load_bisection
from bytelab_analysis.revisions.gate import BASE, GATE, HEAD, GateOutcome, cite, load_gate
from bytelab_analysis.revisions.recipe import PRIVATE, Recipe
from bytelab_analysis.rundir import Run, write_json


def pack_gate(run: Run, folder: Path, earlier: Path | None) -> Packing:
    try:
        gate = replayable_gate(run)
    except InputError as error:
        return Packing(gaps=[f"It cannot be replayed: {error}."])
    return Packing() if gate.kernel else pack_builds(gate, _recipe(gate), folder, earlier)


def check_gate(run: Run, bundle: Path | None, repository: Path) -> Findings:
    """A gate on Linux needs only its kernels, which are checked as any run's are."""
    gate = replayable_gate(run)
    if gate.kernel:
        return Findings()
    recipe = _recipe(gate)
    sources, notes = Sources(gate, recipe, bundle, repository), []
    if run.manifest["format"] < 3:
        notes.append("This gate did not record variables such as CFLAGS, so yours are used.")
    if sources.carried:
        notes.append(
            "The bundle's commits come without history or tags. To read them, unpack the bundle "
            f"and run `git unpack-objects <{PACK}` in a clone."
        )
    differences = [*sources.differences(), *_missing_inputs(recipe)]
    return Findings(differences, [*_foreign(gate, recipe, sources)], notes)


def refuse_bisection(run: Run) -> None:
    """Raises an InputError for a bisection, which names the gate that checks its culprit."""
    if run.plan.kind != "bisect":
        return
    if not (found := load_bisection(run)):
        raise InputError("this run is a step of a bisection or a gate; run that command again")
    remedy = "this checks its culprit" if found.culprit else "this shows what it found"
    command = tokens.fill(found.reproduce, {})
    raise InputError(
        "a bisection cannot be replayed. In a clone of the project, "
        f"{remedy}, and makes a run that can be:\n  {printable(command)}"
    )


def replay_gate(
    run: Run,
    plan: Plan,
    bundle: Path | None,
    repository: Path,
    kernels: dict[str, Kernel],
    out: Path,
    attach: Callable[[Path], None],
) -> Run:
    saved = replayable_gate(run)
    gate = replace(saved, margin=plan.margin, cells=[], notes=[], patch=None, time_it="")
    plan = replace(plan, fail_on_regression=True)  # run format 2 does not say so
    if gate.kernel:
        again, outcome = judge_kernels(replace(gate, accel=plan.accel), plan, kernels, out, attach)
        if any(BLIND in cell.doubts for cell in outcome.cells):
            outcome = replace(outcome, time_it=saved.time_it)
    else:
        sources = Sources(gate, _recipe(gate), bundle, repository)
        again, outcome = _replay_builds(run, gate, plan, sources, out, attach)
    write_json(out / GATE, outcome)
    return again


def show_gate_replay(original: Run, again: Run) -> int:
    """Prints the new outcome, and then both side by side. Returns the new gate's exit status."""
    old, new = load_gate(original), load_gate(again)
    if not (old and new):
        raise InputError("this replay of a gate was interrupted; run it again")
    print_gate(new, again)
    print_side_by_side(old, new)
    if new.decision == "nothing compared":
        raise InputError(new.headline)
    return new.exit_status


def _recipe(gate: GateOutcome) -> Recipe:
    assert gate.recipe
    return gate.recipe


def _replay_builds(
    run: Run,
    gate: GateOutcome,
    plan: Plan,
    sources: Sources,
    out: Path,
    attach: Callable[[Path], None],
) -> tuple[Run, GateOutcome]:
    recipe = _recipe(gate)
    command = None if recipe.command is None else revealed(recipe.command)
    variables = variables_again(recipe) if run.manifest["format"] > 2 else {}
    differences = [*sources.differences(), *_missing_inputs(recipe)]
    notes = [redact(f"not as in the original: {each.partition('; ')[0]}.") for each in differences]
    with open_workspace() as private:
        repository, old, new = sources.open(private.path)
        builder = Builder(repository, command, variables)
        with builder.open(old) as before, builder.open(new) as after:
            built = {
                side: BuiltRevision(build, repository.root, {**recipe.redirects.get(side, {})})
                for side, build in ((BASE, before), (HEAD, after))
            }
            gate = replace(gate, build=tokens.literal(redact(command or "")), notes=notes)
            again, outcome = judge_builds(gate, plan, builder, built, out, attach)
            recipe = replace(recipe, changes=changes_of(builder, built[HEAD]))
    return again, replace(outcome, recipe=recipe)


def _secrets(recipe: Recipe) -> list[str]:
    """The labels of the secrets that the build takes from the environment."""
    texts = [recipe.command, *recipe.variables.values(), *recipe.changes, *recipe.changes.values()]
    return tokens.secret_labels(" ".join(filter(None, texts)) + repr(recipe.redirects))


def _missing_inputs(recipe: Recipe) -> Iterator[str]:
    unset = [variable_of(label) for label in _secrets(recipe) if spell(label) is None]
    unset += [k for k, value in recipe.variables.items() if value is None and k not in os.environ]
    for name in dict.fromkeys(unset):
        yield f"the build needs ${name}, whose value the run does not keep; export your own"
    if "<from " in (recipe.command or ""):
        yield "part of a secret was taken out of the build's command; run `bytelab gate` yourself"
    for path, sha256 in recipe.inputs.items():
        file = Path(revealed(path))
        is_there = os.path.isfile(file) and os.access(file, os.R_OK)
        if not is_there or (sha256 and file_sha256(file) != sha256):
            state = "differs here" if is_there else "is missing here"
            yield f"{path}, which the build reads, {state}; get the sender's"


def _foreign(gate: GateOutcome, recipe: Recipe, sources: Sources) -> Iterator[str]:
    """The subjects are the sender's word, so the ids are whole."""
    subjects = gate.base_subject, gate.head_subject
    for side, commit, subject in zip((BASE, HEAD), gate.commit_ids, subjects, strict=True):
        where = f"the bundle's {PACK}" if commit in sources.carried else "your clone"
        yield f"{side}: the code of commit {commit}{cite('', subject)}, from {where}"
    for path, entry in recipe.changes.items():
        kind, _, rest = entry.partition(" ")
        without_file = {"": "deleted", "link": f"a link to {rest}", PRIVATE: "your own"}
        what = without_file.get(kind, f"your own or the bundle's {carried_name(path, entry)}")
        yield f"head: uncommitted {shlex.quote(path)}, {what}"
    yield f"build: {'make workloads' if recipe.command is None else recipe.command}"
    for name, value in recipe.variables.items():
        yield f"build: with {f'your ${name}' if value is None else f'{name}={shlex.quote(value)}'}"
    for name in dict.fromkeys(map(variable_of, _secrets(recipe))):
        yield f"build: it is given the value of your {name}"
    redirects = [each for side in recipe.redirects.values() for each in side.values()]
    lines = [
        f"{k} leads to the tree's {':'.join(v)}" for r in redirects for k, v in r.folders.items()
    ]
    lines += [f"the tree's {f} stands for {r.work_tree}/{f}" for r in redirects for f in r.files]
    yield from (f"cells: {line.removesuffix(':')}" for line in dict.fromkeys(lines))
