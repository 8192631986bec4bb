"""Checks somebody else's run against this machine, and then starts or resumes its replay."""

import contextlib
import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from bytelab.bundles import layout
from bytelab.bundles.exported import other_preload, with_exported
from bytelab.bundles.files.checking import check_files
from bytelab.bundles.files.placing import Placement, stand_ins_read
from bytelab.bundles.files.supply import Supply
from bytelab.bundles.gates.replay import check_gate, replay_gate
from bytelab.bundles.kernels.images import check_kernels, provide_kernels
from bytelab.bundles.parts import Findings
from bytelab.bundles.private import find_private_folder, make_private_folder
from bytelab.bundles.replay import (
    Note,
    Original,
    add_differences,
    is_replay,
    keep_original,
    kept_original,
    read_note,
)
from bytelab.driver import resume_run, start_run
from bytelab.execute.processes.guard import remove_tree
from bytelab.execute.workspace import open_workspace
from bytelab.privacy import tokens
from bytelab.privacy.planning import Concealer
from bytelab.revisions.builds.relocation import Relocation
from bytelab.targets.factory import open_targets
from bytelab.trust.consent import is_built_in
from bytelab.trust.resuming import require_resumable
from bytelab_analysis.errors import InputError, writing
from bytelab_analysis.files.text import printable
from bytelab_analysis.model import Cell, Plan
from bytelab_analysis.rundir import MANIFEST, Run, load_run
from bytelab_analysis.target_kinds import KERNEL

_ROOT, _KEPT = "files", "bundle"  # in the private folder
_DIFFERENCES_SHOWN = 40


class Replay:
    """`cwd` is where the sender's own files are on this machine; for a gate, the clone."""

    def __init__(self, original: Original, label: Path, cwd: Path | None, cpus: list[int]) -> None:
        self._original, self._label = original, label
        run, bundle = original.run, original.bundle
        self.is_gate, self._repository = run.plan.kind == "gate", cwd or Path.cwd()
        folder = None if self.is_gate else cwd
        self._supply = Supply(run, bundle, folder)
        self._senders = with_exported(run, self._supply.carries)
        self.plan = _plan_again(self._senders, cpus, folder)
        self.findings: Findings = check_files(self._supply) + check_kernels(run, bundle, label)
        self.findings.differences += other_preload(run)
        if self.is_gate:
            self.findings += check_gate(run, bundle, self._repository)
        if self._supply.carries:
            Placement(self._supply, Path("/"))  # refuses what is beyond the limits

    def refuse_differences(self) -> None:
        if differences := self.findings.differences:
            ask = "" if self._supply.carries else "A bundle made with --files carries them. "
            raise InputError(
                "nothing was run, since the subject is not the one that was measured:"
                f"{listed_differences(differences)}\n"
                f"{ask}--cwd says where your copy is, and --allow-differences replays it as it is."
            )

    def start(self, out: Path, allow_differences: bool) -> Run:
        """The user has consented to the plan, and to the findings' foreign things."""
        run, bundle, plan = self._original.run, self._original.bundle, self.plan
        note = Note(allow_differences=allow_differences, differences=self.findings.differences)
        with contextlib.ExitStack() as stack:
            kernels = {}
            if self._supply.carries or plan.targets_of(KERNEL):
                private = make_private_folder()
                stack.enter_context(_until_finished(private, out, not self.is_gate))
                note = replace(note, private=private.name)
            if self._supply.carries:
                placement = Placement(self._supply, private / _ROOT)
                placement.lay_out()
                plan = placement.plan(_plan_again(self._senders, plan.cpus, None))
                note = replace(note, rewritten=placement.rewritten)
            if plan.targets_of(KERNEL):
                kernels = provide_kernels(run, bundle, private, allow_differences)
                _keep_for_resuming(bundle, private / _KEPT)
            keep = partial(keep_original, self._original, self._label, note)
            if self.is_gate:
                return replay_gate(run, plan, bundle, self._repository, kernels, out, keep)
            return start_run(plan, out, partial(open_targets, built=kernels), attach=keep)


def resume_replay(run: Run, consent_given: bool) -> Run:
    note, original = read_note(run.path), kept_original(run.path)
    private = find_private_folder(note.private)
    if not run.partial:
        require_resumable(run, consent_given)
        return run
    if not private and note.private and note.private in repr(run.plan):
        raise InputError(f"the files that {run.path} ran on are gone; replay the bundle again")
    kept = private / _KEPT if private and (private / _KEPT).is_dir() else None
    findings = check_kernels(original, kept)
    require_resumable(run, consent_given, findings.foreign)
    with contextlib.ExitStack() as stack:
        kernels = {}
        if private:
            stack.enter_context(_until_finished(private, run.path, resumable=True))
        if run.plan.targets_of(KERNEL):
            folder = private or stack.enter_context(open_workspace()).path
            kernels = provide_kernels(original, kept, folder, note.allow_differences)
        return resume_run(run.path, partial(open_targets, built=kernels))


def listed_differences(differences: list[str]) -> str:
    lines = [line for each in differences[:_DIFFERENCES_SHOWN] for line in each.split("\n")]
    if more := len(differences[_DIFFERENCES_SHOWN:]):
        lines.append(f"and {more:,} more")
    return "".join(f"\n  {printable(line)}" for line in lines)


def _plan_again(plan: Plan, cpus: list[int], folder: Path | None) -> Plan:
    """The same trials in the same order, finalists and a budget's further rounds included.

    An environment that was built into the sender's lab, and is not into this one, is the sender's.
    """
    environments = [
        each if each.source or is_built_in(each) else replace(each, source="the sender's bytelab")
        for each in plan.environments
    ]
    cells = [_in_folder(cell, folder) if cell.is_users and folder else cell for cell in plan.cells]
    changed = replace(plan, cells=cells, trials=list(plan.trials), environments=environments)
    return replace(changed, cpus=cpus or plan.cpus)


def _in_folder(cell: Cell, folder: Path) -> Cell:
    old, new = tokens.fill(cell.cwd, {"home": str(Path.home())}), str(folder.absolute())
    cwd = Concealer().tokenised(tokens.literal(new))
    paths = [
        cwd + path.removeprefix(cell.cwd) if path.startswith(f"{cell.cwd}/") else path
        for path in (cell.stdin, *cell.cold)
    ]
    moved = Relocation(folders={old: new}).cell(cell) if old.count("/") > 1 else cell
    return replace(moved, cwd=cwd, stdin=paths[0], cold=paths[1:])


def _keep_for_resuming(bundle: Path | None, folder: Path) -> None:
    if bundle and (bundle / layout.KERNELS).is_dir():
        with writing(folder):
            shutil.copytree(bundle / layout.KERNELS, folder / layout.KERNELS, symlinks=True)


@contextlib.contextmanager
def _until_finished(private: Path, run: Path, resumable: bool) -> Iterator[None]:
    """Removes the folder, unless the run that uses it can still be resumed."""
    try:
        yield
    finally:
        if not (resumable and (run / MANIFEST).exists() and load_run(run).partial):
            if is_replay(run) and (read := stand_ins_read(private / _ROOT)):
                add_differences(run, read)
            remove_tree(str(private))
