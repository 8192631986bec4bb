"""Reads a saved gate, which may be anybody's, and refuses one that cannot be replayed."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from bytelab.privacy import tokens
from bytelab.revisions.builds.redirects import revealed
from bytelab.revisions.git.repository import COMMIT_ID
from bytelab_analysis.errors import InputError
from bytelab_analysis.files.text import printable
from bytelab_analysis.model import Plan
from bytelab_analysis.revisions.gate import GATE, SIDES, GateOutcome, load_gate
from bytelab_analysis.revisions.recipe import PRIVATE, Recipe
from bytelab_analysis.rundir import Run
from bytelab_analysis.target_kinds import BUILD, KERNEL

_ENTRY = re.compile(rf"|{PRIVATE}|(file|program) [0-9a-f]{{64}}|link [^\0]{{1,4000}}")
_VARIABLE = re.compile(r"\w+", re.ASCII)


def replayable_gate(run: Run) -> GateOutcome:
    """Returns the gate's outcome. A gate of builds gets a recipe, if it was saved without one."""
    if not (gate := load_gate(run)):
        raise InputError("this run has no verdict of a gate; run `bytelab gate` again")
    if fault := next(_faults(gate, run.plan), None):
        raise InputError(printable(f"the gate is damaged: {fault}"))
    if gate.kernel or gate.recipe:
        return gate
    if gate.head not in gate.commit_ids:
        why = "did not record head's uncommitted changes; in a work tree that has them"
    elif run.manifest["format"] == 1:
        why = "chose its trials in a way that is gone; in a clone of the project"
    else:
        # Such a gate wrote ~ for the home folder, also where a shell would not expand that.
        return replace(gate, recipe=Recipe(gate.build.replace("~/", "@{home}/") or None))
    raise InputError(
        printable(f"this gate is from an older bytelab, which {why}, run: {_again(gate, run.plan)}")
    )


def _again(gate: GateOutcome, plan: Plan) -> str:
    words = ["bytelab", "gate", *filter(None, gate.revisions)]
    words += ["--build", tokens.fill(gate.build, {})] if gate.build else []
    for source in dict.fromkeys(each.source or each.name for each in plan.experiments):
        words += ["--only", source]
    return shlex.join([*words, "--margin", f"{gate.margin * 100:g}"])


def _faults(gate: GateOutcome, plan: Plan) -> Iterator[str]:
    kind = KERNEL if gate.kernel else BUILD
    if not plan.targets == plan.targets_of(kind) == list(SIDES):
        yield f"its plan's targets are not the {kind.name}s base and head"
    recipe = gate.recipe or Recipe(gate.build)
    for commit in (*gate.commit_ids, *recipe.submodules):
        if not COMMIT_ID.fullmatch(commit):
            yield f"{commit!r} in {GATE} is no commit's id"
    redirects = [each for side in recipe.redirects.values() for each in side.values()]
    for name in (*recipe.variables, *(name for each in redirects for name in each.folders)):
        if not _VARIABLE.fullmatch(name):
            yield f"{name!r} in {GATE} is no variable's name"
    if "\0" in "".join(filter(None, [recipe.command, *recipe.variables.values(), *recipe.inputs])):
        yield f"the build in {GATE} holds a null byte"
    folders = [c.cwd.removeprefix("@{tree}/") for c in plan.cells if c.cwd.startswith("@{tree}")]
    for each in redirects:
        folders += [*each.files, *(f for some in each.folders.values() for f in some if f)]
    for path in (*recipe.changes, *(folder for folder in folders if folder != ".")):
        if not _is_in_tree(path):
            yield f"{path!r} is no path in a tree"
    for path, entry in recipe.changes.items():
        above = (path[:at] for at, character in enumerate(path) if character == "/")
        if not _ENTRY.fullmatch(entry) or (entry and any(map(recipe.changes.get, above))):
            yield f"the change to {path!r} in {GATE} is malformed"


def _is_in_tree(planned: str) -> bool:
    parts = revealed(planned).lower().split("/")
    fits = all(len(part) < 256 and "\0" not in part for part in parts)
    return fits and {"", ".", "..", ".git"}.isdisjoint(parts)
