"""Exports everything that Nix needs to run the lab, for a reviewer with no network."""

import json
import os
import subprocess
from pathlib import Path

from bytelab.environments.catalogue import builtin_specs
from bytelab.install import lab
from bytelab.trust.consent import is_built_in
from bytelab_analysis.errors import InputError
from bytelab_analysis.model import Plan
from bytelab_analysis.target_kinds import KERNEL


def export_closure(plan: Plan, folder: Path) -> list[str]:
    """Makes `folder` a binary cache. Returns the store paths that were built, the lab's first."""
    flake = os.environ.get("BYTELAB_FLAKE") or str(lab.source_root())
    outputs = ["bytelab-full" if plan.tier == "full" else "bytelab"]
    # A kernel from a tagged source is not the flake's.
    kernels = [] if plan.compares_revisions else map(plan.kernel_of, plan.targets_of(KERNEL))
    outputs += [f"kernel-{name}" for name in dict.fromkeys(kernels) if "@" not in name]
    built_in = [each.name for each in plan.environments if is_built_in(each)]
    outputs += [f"environment-{name}" for name in built_in if builtin_specs()[name].nix]
    built = json.loads(_nix("build", "--no-link", "--json", *(f"{flake}#{o}" for o in outputs)))
    paths = [result["outputs"]["out"] for result in built]
    cache = f"{folder.absolute().as_uri()}?compression=zstd"
    _nix("copy", "--to", cache, *paths)
    _nix("flake", "archive", "--to", cache, flake)  # kernels are found by evaluating the flake
    return paths


def _nix(*words: str) -> str:
    command = ["nix", "--extra-experimental-features", "nix-command flakes", *words]
    try:
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    except FileNotFoundError as error:
        raise InputError("--closure needs Nix, which is not on PATH; install it") from error
    if done.returncode:
        raise InputError(f"--closure: `nix {words[0]}` failed; mend that, or leave the option out")
    return done.stdout
