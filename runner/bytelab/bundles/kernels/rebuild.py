"""Builds a run's kernels again, or tells a reviewer how to."""

import shlex
from pathlib import Path

from bytelab.bundles.kernels.recorded import Recorded, recorded_kernels
from bytelab.install.flake import under_nix
from bytelab.kernels import store
from bytelab.kernels.build import Say
from bytelab.kernels.catalogue import Kernel
from bytelab.kernels.kbuild import tools
from bytelab.kernels.kconfig import lost_options, parse_options
from bytelab.kernels.rebuild import local_source, rebuild
from bytelab_analysis.errors import InputError
from bytelab_analysis.files.digests import file_sha256
from bytelab_analysis.files.text import printable
from bytelab_analysis.rundir import Run


def rebuild_kernels(run: Run, given: list[Path], say: Say) -> bool:
    """Whether each image came out as the run recorded it. A replay then finds it by its digest."""
    if not (kernels := recorded_kernels(run)):
        raise InputError(f"{run.name} ran on no pinned kernel, so there is nothing to rebuild")
    verdicts = []
    for recorded in kernels:
        if why := why_not_rebuilt_here(recorded):
            say(f"{recorded.name} cannot be rebuilt: {why}")
            verdicts.append(False)
            continue
        kernel = build_again(recorded, given, say)
        verdicts.append(recorded.is_image(kernel.image))
        same = f"{recorded.name}: the same image, SHA-256 {recorded.sha256}, in {kernel.folder}"
        say(same if verdicts[-1] else why_another_image(recorded, kernel))
    return all(verdicts)


def why_not_rebuilt_here(recorded: Recorded) -> str:
    needs_nix = recorded.recipe and recorded.recipe.from_flake and not under_nix()
    return recorded.why_no_rebuild or ("the lab's flake built it, so use Nix" if needs_nix else "")


def build_again(recorded: Recorded, given: list[Path], say: Say) -> Kernel:
    assert recorded.recipe
    if not recorded.recipe.from_flake:
        built = rebuild(recorded.variant, recorded.recipe, recorded.diff, given, say)
        store.note_rebuilt(recorded.sha256, built.folder)
        return recorded.as_kernel(built.folder)
    if kernel := recorded.under_its_name():
        return kernel
    raise InputError(f"the flake has no kernel {recorded.name}")


def other_tools(recorded: Recorded) -> list[str]:
    ours, theirs = tools(), recorded.recipe.tools if recorded.recipe else {}
    return [
        printable(f"its {tool} was {theirs[tool]!r}, and here it is {version or 'missing'!r}")
        for tool, version in ours.items()
        if theirs.get(tool, version) != version
    ]


def why_another_image(recorded: Recorded, kernel: Kernel) -> str:
    reasons = other_tools(recorded) + (recorded.recipe.gaps if recorded.recipe else [])
    if not recorded.recipe or recorded.recipe.from_flake:
        reasons.append("this flake may pin another nixpkgs")
    if (config := recorded.file("config")).is_file():
        theirs = parse_options(config.read_text(errors="replace"))
        reasons += lost_options(dict.fromkeys(kernel.options, "n") | theirs, kernel.options)[:4]
    digests = f"{file_sha256(kernel.image)[:16]}, not {recorded.sha256[:16]}"
    return printable(
        "; ".join([f"{recorded.name} came out as another image ({digests})", *reasons])
    )


def rebuild_commands(kernels: list[Recorded], named: Path, here: bool) -> list[str]:
    """`here` says whether they are for this machine, which may have the sources already."""
    lines: list[str] = []
    words = ["bytelab", "kernel", "rebuild", f"./{named}" if str(named)[0] == "-" else str(named)]
    for base in dict.fromkeys(each.recipe.base for each in kernels if each.recipe):
        if not base or base.url or (here and local_source(base, [])):
            continue
        if base.package:
            package = shlex.quote(f"{base.package}={base.package_version}")
            lines.append(f"sudo apt-get install {package}")
        elif base.commit:
            lines.append(f"# in a clone of Linux that has {base}")
        else:
            lines.append(printable(f"# in a folder that holds {base}"))
    return [*lines, shlex.join(words)]
