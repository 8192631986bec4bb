"""The programs that a plan's stages start. Footprints add what those run in turn."""

from bytelab.execute.digests import sha256
from bytelab.execute.executor import Executor
from bytelab.execute.footprint import Places
from bytelab_analysis.model import Plan, Program


def stage_programs(plan: Plan, executor: Executor) -> dict[str, Program]:
    """Lists the programs that a plan's stages start, by the name that each command uses.

    Footprints add what those run in turn, and what a user's set-up may be about to make afresh.
    """
    places = Places("", str(executor.scratch), str(executor.tree or ""))
    found: dict[str, Program] = {}
    for cell in plan.cells:
        if cell.is_users and (cell.prepare or cell.before_each):
            continue
        for word, path in executor.staging.typed_programs(cell).items():
            program, name = Program(places.shown(path), sha256(path)), places.shown(word)
            if found.setdefault(name, program) != program:  # the same name, in another folder
                found[f"{name} ({program.path})"] = program
    return dict(sorted(found.items()))
