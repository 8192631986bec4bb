"""Gives a replay's cells the preload, tunables and module path that the sender's shell exported."""

import re
from collections.abc import Iterator
from dataclasses import replace

from bytelab.run.manifest import EXPORTED, exported_now
from bytelab_analysis.model import Plan
from bytelab_analysis.rundir import Run


def with_exported(run: Run, carries: bool) -> Plan:
    """Without the sender's files, a variable of the reviewer's stays: it may lead to their copy."""
    taken = {name for each in run.plan.environments for name in each.env}
    taken |= set() if carries else exported_now().keys()
    given = {
        name: re.sub(r"(?<![^: ])~/", "@{home}/", value)
        for name, value in run.manifest.get("exported", {}).items()
        if name in EXPORTED and name not in taken and not run.plan.compares_revisions
    }
    cells = [replace(c, env=given | c.env) if c.is_users else c for c in run.plan.cells]
    return replace(run.plan, cells=cells)


def other_preload(run: Run) -> Iterator[str]:
    """The lab's own cells and a gate's take their preload from the reviewer's shell alone."""
    if "exported" not in run.manifest:
        return
    theirs, ours = (each.get("LD_PRELOAD") for each in (run.manifest["exported"], exported_now()))
    is_given = all(cell.is_users for cell in run.plan.cells) and not run.plan.compares_revisions
    if ours and not theirs:
        yield f"your shell preloads {ours}, and the sender's did not; unset LD_PRELOAD"
    elif theirs != ours and not is_given:
        yield f"the sender's shell preloaded {theirs}; export that as LD_PRELOAD"
