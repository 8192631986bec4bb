"""Gathers what of a gate's two revisions a reviewer cannot fetch."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from bytelab.bundles import layout
from bytelab.bundles.gates.sources import (
    CONTENTS,
    PACK,
    carried_name,
    carried_pack,
    find_change,
    sha256_in,
)
from bytelab.bundles.parts import Packing
from bytelab.privacy import redact
from bytelab.privacy.files import FileJudge
from bytelab.revisions.builds.redirects import revealed
from bytelab.revisions.gate.recipes import looks_private, remembered_clone
from bytelab.revisions.git.packs import Unpushed
from bytelab.revisions.git.repository import Repository
from bytelab_analysis.errors import InputError
from bytelab_analysis.files.text import printable
from bytelab_analysis.revisions.bisection import short
from bytelab_analysis.revisions.gate import GateOutcome
from bytelab_analysis.revisions.recipe import PRIVATE, Recipe
from bytelab_analysis.rundir import write_json
from bytelab_analysis.wording.words import listed

_FILES_NAMED = 20
_NEEDS_CLONE = "The gate's replay needs a clone of the project, as --cwd."


def pack_builds(gate: GateOutcome, recipe: Recipe, folder: Path, earlier: Path | None) -> Packing:
    clones = list(_clones(gate))
    packing = _commits(gate, clones, folder, earlier) + _changes(recipe, clones, earlier)
    if recipe.inputs:
        names = listed([*recipe.inputs])
        packing.gaps.append(f"The build needs files from outside the repository: {names}.")
    return packing


def _clones(gate: GateOutcome) -> Iterator[Repository]:
    """A run never says where its repository is, since a stranger's could name any."""
    for folder in filter(None, [remembered_clone(gate), Path.cwd()]):
        with suppress(InputError):
            if all(map((clone := Repository(folder)).has, gate.commit_ids)):
                yield clone


def _commits(
    gate: GateOutcome, clones: Sequence[Repository], folder: Path, earlier: Path | None
) -> Packing:
    if pack := carried_pack(earlier):
        file, contents, holds = pack.file, pack.contents, "as it was received"
    elif not clones:
        gap = (
            "The project's clone was not at hand, so a reviewer must be able to fetch its commits."
        )
        return Packing(gaps=[gap])
    else:
        unpushed = Unpushed(clones[0].root, gate.commit_ids)
        file, contents = folder.parent / Path(PACK).name, unpushed.contents
        if not contents.commits:
            return Packing(readme=[_NEEDS_CLONE])
        if why := _why_withheld(unpushed, folder.parent):
            names = listed([*map(short, contents.commits)])
            return Packing(gaps=[f"No remote has {names}, and {why}: hand it over with git."])
        unpushed.write(file)
        paths = sorted({path for path, _ in unpushed.texts() if path})
        holds = redact(listed(paths, _FILES_NAMED)) or "no new file"
    (folder / CONTENTS).parent.mkdir(exist_ok=True)
    write_json(folder / CONTENTS, contents)
    names = listed([*map(short, contents.commits)])
    if contents.needs:
        what = f"the unpushed {names}"
        readme = _NEEDS_CLONE
    else:
        what = f"every tracked file of {names} (no remote has the project)"
        readme = f"{_NEEDS_CLONE} With {PACK} it needs none."
    about = f"With --files, {PACK} has {what}, and no other commit: {holds}."
    return Packing({PACK: file}, [what], readme=[readme, printable(about)])


def _why_withheld(unpushed: Unpushed, scratch: Path) -> str:
    """A commit cannot go without one of its files, as its id covers them all."""
    if unpushed.size > layout.MAX_BYTES:
        return "that is too much for a bundle"
    judge, private = FileJudge(), []
    for path, text in unpushed.texts():
        file = scratch / f"searched{Path(path).suffix[:10]}"  # the judge goes by the suffix too
        file.write_bytes(text)
        if looks_private(judge, path, file):
            private.append(path or "a commit's message")
        file.unlink()
    return f"what looks private is in it ({listed(private)})" if private else ""


def _changes(recipe: Recipe, clones: Sequence[Repository], earlier: Path | None) -> Packing:
    packing, gone, judge = Packing(), [], FileJudge()
    private = [path for path, entry in recipe.changes.items() if entry == PRIVATE]
    for path, entry in recipe.changes.items():
        if not sha256_in(entry):
            continue
        if not (file := find_change(path, entry, earlier, [clone.root for clone in clones])):
            gone.append(path)
        elif looks_private(judge, revealed(path), file):
            private.append(path)
        else:
            packing.carried[carried_name(path, entry)] = file
            packing.lacking.append(f"head's uncommitted {path}")
    if gone:
        packing.gaps.append(f"Head's uncommitted files are no longer as measured: {listed(gone)}.")
    if private:
        packing.gaps.append(f"Uncommitted files that look private are left out: {listed(private)}.")
    return packing
