"""Keeps how a cell was pointed at its own tree, for a machine that lacks what it ran at first."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from bytelab.execute.processes.trace import is_under
from bytelab.privacy.home import home
from bytelab.privacy.planning import Concealer
from bytelab.privacy.tokens import fill, literal
from bytelab.revisions.builds.relocation import Relocation
from bytelab_analysis.revisions.recipe import Redirect


def concealed(text: str | Path) -> str:
    """Spells a text as a plan would."""
    return Concealer().tokenised(literal(str(text)))


def revealed(planned: str) -> str:
    """Undoes `concealed`, with this user's home folder and secrets."""
    return fill(planned, {"home": home()})


def as_redirect(relocation: Relocation, strays: Iterable[str], tree: Path) -> Redirect:
    [work_tree] = relocation.folders
    folders = {}
    for name, value in relocation.variables.items():
        entries = value.split(os.pathsep)
        if own := [concealed(os.path.relpath(e, tree)) for e in entries if is_under(e, tree)]:
            folders[name] = own if len(own) == len(entries) else [*own, ""]
    files = [concealed(os.path.relpath(s, work_tree)) for s in strays if is_under(s, work_tree)]
    return Redirect(concealed(work_tree) if files else "", files, folders)


def as_relocation(redirect: Redirect, tree: Path, env: Mapping[str, str]) -> Relocation:
    variables = {}
    for name, folders in redirect.folders.items():
        entries = (str(tree / revealed(f)) if f else env.get(name, "") for f in folders)
        variables[name] = os.pathsep.join(filter(None, entries))
    work_tree = revealed(redirect.work_tree)
    files = [os.path.join(work_tree, revealed(name)) for name in redirect.files]
    moved = {work_tree: str(tree)} if files else {}
    return Relocation(variables, moved, lambda path: any(is_under(file, path) for file in files))
