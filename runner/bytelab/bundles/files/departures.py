"""Tells from a replay's own footprints whether it ran on the bytes that the original measured."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from bytelab.bundles.files.subject import Part, environment_entry, parts_of
from bytelab.execute.footprints.inventory import is_machines
from bytelab.execute.processes.trace import is_under
from bytelab.privacy.files import REPLAYS
from bytelab_analysis.grouping import footprints
from bytelab_analysis.model import Cell, Footprint
from bytelab_analysis.rundir import Run

_SUBJECT = ("program", "library", "script", "input")
_LEEWAY = 0.05  # compressed or random data differs a little each time that it is made
_LACKED = re.compile("was not found|is not on this machine|cannot be had")


def departures(old: Run, new: Run, rewritten: Mapping[str, str]) -> list[str]:
    """`rewritten` has the digest of each script whose paths were moved, by the one measured."""
    before, after = footprints(old), footprints(new)
    used: dict[str, list[Footprint]] = defaultdict(list)  # by the label of a part
    for (experiment, name, target), footprint in after.items():
        used[f"{experiment} {name}"].append(footprint)
        if environment := new.plan.environment_of(target):
            used[f"the environment {environment.name}"].append(footprint)
    again = {part.label: part for part in parts_of(new)}
    found: list[str] = []
    for part in parts_of(old):
        if part.label in again and (seen := used[part.label]):
            found += _other_files(part, again[part.label], seen, rewritten)
    for key, footprint in after.items():
        found += _without_effect(key, before.get(key, Footprint()), footprint)
    return list(dict.fromkeys([*found, *_not_run(old, new)]))


def unobserved(old: Run, new: Run) -> list[str]:
    """Names the cells for which nothing shows that the replay used the same files."""
    watched = {part.label for part in parts_of(old) if not part.incomplete}
    return [part.label for part in parts_of(new) if part.incomplete and part.label in watched]


def _other_files(
    old: Part, new: Part, seen: list[Footprint], rewritten: Mapping[str, str]
) -> Iterator[str]:
    digests = {program.sha256 for each in seen for program in each.programs.values()}
    digests |= {need.sha256 for need in new.needs.values()}
    digests |= {n.sha256 for each in seen if each.inventory for n in each.inventory.needs.values()}
    measured = {rewritten.get(str(need.sha256), need.sha256) for need in old.needs.values()}
    # An earlier release guessed its programs from the words, so not all of those need run.
    is_known = not (new.incomplete or any(each.unseen for each in seen) or old.guessed)
    namesakes = {os.path.basename(path) for path, need in new.needs.items() if need.sha256}
    for path, need in old.needs.items():
        wanted = need.role in _SUBJECT and need.sha256
        is_told = is_known or (not old.guessed and os.path.basename(path) in namesakes)
        if is_told and wanted and rewritten.get(wanted, wanted) not in digests:
            yield f"{old.label} did not use the {need.role} {path} that was measured"
    for name in sorted(old.modules.keys() & new.modules.keys()):
        if old.modules[name][1] != new.modules[name][1]:
            yield f"{old.label} used another version of the module {name}"
    for key, size in old.products.items():
        now = new.products.get(key, size)
        if abs(now - size) > (0 if key[0].startswith("the code of") else _LEEWAY * size + 512):
            yield f"the set-up of {old.label} made {key[0]} with {now:,} bytes, and not {size:,}"
    if old.incomplete or not isinstance(old.owner, Cell):
        return
    names = set(map(os.path.basename, {*old.needs, *old.made}))
    lists = any(need.role == "folder" and need.size for need in old.needs.values())
    unhashed = {
        p.rpartition("/")[2] for p, n in old.needs.items() if n.role != "seen" and not n.sha256
    }
    for path, need in new.needs.items():
        is_own = is_under(path, new.folder or "\0") or (REPLAYS in path and not is_machines(path))
        is_new = need.sha256 and need.sha256 not in measured and need.role in _SUBJECT
        name = os.path.basename(path)
        if is_own and is_new and name not in unhashed and not _was_measured_as(name, old):
            yield f"{old.label} used the {need.role} {path}, which was not measured"
        elif is_own and need.role == "seen" and name not in names and not lists:
            yield f"{old.label} found {path}, which was not there when it was measured"


def _was_measured_as(name: str, old: Part) -> bool:
    """Whether a file of that name was measured, so that its other bytes have been told of."""
    return any(os.path.basename(p) == name and n.role in _SUBJECT for p, n in old.needs.items())


def _without_effect(key: tuple[str, str, str], old: Footprint, new: Footprint) -> Iterator[str]:
    label = "{} {} on {}".format(*key)
    missed = [name for name in new.not_loaded if not ("any library" in name and REPLAYS in name)]
    if missed and not old.not_loaded:
        yield f"{label} did not load {', '.join(missed)}"
    if new.unaffected and not old.unaffected:
        yield f"{label} ran without its environment: {new.unaffected}"
    if new.exit_status != old.exit_status and old.programs:
        yield f"{label} ended with status {new.exit_status}, and not {old.exit_status}"


def _not_run(old: Run, new: Run) -> Iterator[str]:
    for environment in new.plan.environments:
        missing = environment_entry(new, environment.name).get("missing")
        if missing and not environment_entry(old, environment.name).get("missing"):
            yield missing
    users = {cell.experiment for cell in new.plan.cells if cell.is_users}
    measured = {sample.trial for sample in old.samples if sample.status == "ok"}
    for sample in new.samples:
        is_lost = sample.status == "skipped" and sample.trial in measured
        if is_lost and sample.experiment in users and _LACKED.search(sample.reason):
            yield f"{sample.experiment} {sample.cell} was skipped: {sample.reason}"
