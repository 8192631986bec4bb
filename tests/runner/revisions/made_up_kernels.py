"""Stands in for the kernel builds, KVM and the guests of a gate or a bisection on Linux.

A commit's file `kernel.json` says what each cell does under it: its `instructions`, `bulk_bytes`,
`barriers` and `ns` for an operation, whether it `runs` the patch, and any `status`.
"""

import json
from collections import Counter

from bytelab.revisions import kernels
from bytelab.revisions.bisect import measuring
from bytelab.revisions.gate import kernel as kernel_gate
from bytelab_analysis.model import Sample
from bytelab_analysis.perf.layout import (
    FOLDER,
    CellProfile,
    Recording,
    file_stem,
    write_lines,
    write_profile,
)
from bytelab_analysis.profiles.load import COUNTED_EVENT
from bytelab_analysis.rundir import SampleLog, create_run, load_run
from scratch import git

OPS = 1000
USUAL = {"instructions": 1000, "bulk_bytes": 4096, "barriers": 0, "ns": 1000, "runs": False}


class MadeUpKernels:
    def __init__(self, tree, monkeypatch):
        self.tree, self.built, self.kvm_problem = tree, [], "/dev/kvm cannot be opened"
        tree.mkdir()
        git(tree, "init", "--quiet")
        self.commit("Start")
        monkeypatch.setattr(kernels, "build_commit", self._build_commit)
        monkeypatch.setattr(kernels, "build_tree", self._build_tree)
        monkeypatch.setattr(kernels, "why_no_kvm", lambda *_: self.kvm_problem)
        for name in ("program", "find_plugin", "counting_machine"):
            monkeypatch.setattr(kernels, name, lambda *_: None)
        for module in (kernel_gate, measuring):
            monkeypatch.setattr(module, "start_run", _start_run)

    def edit(self, changed=("pipe_write",), data=0, **cells):
        state = {"changed": changed, "data": data, "cells": cells}
        (self.tree / "kernel.json").write_text(json.dumps(state))

    def commit(self, subject="Patch", **state):
        self.edit(**state)
        git(self.tree, "add", "--all")
        git(self.tree, "commit", "--quiet", "--no-gpg-sign", "--allow-empty", "-m", subject)
        return git(self.tree, "rev-parse", "HEAD")

    def _build_commit(self, variant, repository, commit, say):
        self.built.append(commit)
        return json.loads(git(repository, "show", f"{commit}:kernel.json"))

    def _build_tree(self, variant, tree, say):
        self.built.append("work tree")
        return json.loads((tree / "kernel.json").read_text())


def _start_run(plan, path, open_targets, follow_up, attach=None):
    built = open_targets.keywords["built"]
    described = {name: _described(kernel, plan) for name, kernel in built.items()}
    del described[plan.targets[0]]["changed_functions"]
    manifest = {"started": "2026-01-01T00:00:00Z", "finished": "2026-01-01T00:01:00Z"}
    create_run(path, manifest | {"targets": described}, plan)
    if attach:
        attach(path)
    cells, log = {cell.id: cell for cell in plan.cells}, SampleLog(path)
    for trial in plan.trials:
        cell = cells[trial.cell]
        does = USUAL | built[trial.target]["cells"].get(cell.name, {})
        log.append([_sample(plan, cell, trial, does)])
        if not trial.round:
            _profile(path / FOLDER, plan, cell, trial.target, does)
    log.close()
    for target in built:
        write_lines(path / "kernels" / f"{target}.config", ['CONFIG_CC_VERSION_TEXT="gcc 12.2.0"'])
    return load_run(path)


def _described(kernel, plan):
    return {
        "accel": plan.accel,
        "variant": "stock",
        "qemu": "7.2.1",
        "kernel": {"release": "6.12.0"},
        "image_sha256": json.dumps([kernel["data"], kernel["cells"]]),
        "changed_functions": kernel["changed"],
    }


def _sample(plan, cell, trial, does):
    sample = Sample(trial.id, cell.experiment, cell.name, trial.round, "ok", ops=OPS)
    sample.params, sample.target, sample.accel = cell.params, trial.target, plan.accel
    sample.ns = OPS * does["ns"] + trial.round
    if cell.name == "crowd" and plan.counted:
        sample.status, sample.reason = "skipped", "it needs two CPUs"
    elif "status" in does:
        sample.status, sample.reason = does["status"], "the kernel panicked"
    elif plan.counted:
        sample.metrics = dict.fromkeys(["locked", "switches", "misaligned_bytes"], 0)
        sample.metrics |= {name: OPS * does[name] for name in ("bulk_bytes", "barriers")}
        sample.metrics["kernel_instructions"] = OPS * does["instructions"] + trial.round
        sample.reached = {"pipe_write": OPS} if does["runs"] else does.get("reached", {})
    return sample


def _profile(folder, plan, cell, target, does):
    """All that a cell costs beyond the usual is in pipe_write."""
    cost = does["instructions" if plan.counted else "ns"]
    weights = Counter(pipe_write=cost - 400, pipe_read=400)
    file = f"{file_stem(cell.experiment, cell.name, target)}.folded"
    write_lines(folder / file, [f"{name}_[k] {OPS * n}" for name, n in weights.items()])
    event, samples = (COUNTED_EVENT, None) if plan.counted else ("cycles", 100_000)
    total = OPS * plan.rounds
    places = {
        "barriers": {"_copy_from_user": total * does["barriers"]},
        "bulk_bytes": {"copy_page_to_iter": total * does["bulk_bytes"]},
    }
    recordings = [Recording(0, "loop", file, event, samples)]
    places = places if plan.counted else {}
    write_profile(
        folder, CellProfile(cell.experiment, cell.name, target, {}, recordings, places=places)
    )
