"""The kernels of a run: what a bundle holds of them, and how a replay gets the same ones."""

import gzip
import re
import shlex
import shutil
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from bytelab.bundles import layout
from bytelab.bundles.kernels.counts import carried_roots, pack_roots
from bytelab.bundles.kernels.rebuild import (
    build_again,
    other_tools,
    rebuild_commands,
    why_another_image,
    why_not_rebuilt_here,
)
from bytelab.bundles.kernels.recorded import FOLDER, Recorded, recorded_kernels
from bytelab.bundles.parts import Findings, Packing
from bytelab.install.flake import under_nix
from bytelab.kernels import store
from bytelab.kernels.catalogue import Kernel, comes_from_flake, find_kernel
from bytelab.kernels.kconfig import format_options
from bytelab.kernels.rebuild import local_source
from bytelab.kernels.recipe import DIFF, RECIPE, Recipe
from bytelab.privacy import redact
from bytelab_analysis.errors import InputError
from bytelab_analysis.files.digests import file_sha256
from bytelab_analysis.files.text import printable
from bytelab_analysis.rundir import Run

_BUNDLE = Path("BUNDLE")


def pack_kernels(run: Run, folder: Path, earlier: Path | None, named: Path = _BUNDLE) -> Packing:
    """`folder` has the run's copy already, with its recipes and diffs. `named` is the bundle."""
    packing = pack_roots(run, earlier)
    sent = replace(run, path=folder / layout.RUN) if (folder / layout.RUN).is_dir() else run
    kernels = recorded_kernels(sent)
    for kernel in kernels:
        packing += _pack_recipe(kernel) + _pack_image(kernel, earlier)
    if able := [kernel for kernel in kernels if not kernel.why_no_rebuild]:
        packing.readme.append("To build its kernels again, once you have read their diffs:")
        packing.readme += [f"  {line}" for line in rebuild_commands(able, named, here=False)]
    return packing


def check_kernels(run: Run, bundle: Path | None, named: Path | None = None) -> Findings:
    """`named` is the bundle or the run as the user gave it, for the commands that are printed."""
    findings, absent = Findings(), []
    for kernel in recorded_kernels(run):
        if _own_copy(kernel, bundle):
            continue
        if _carried(kernel, bundle):
            findings.foreign.append(f"the sender's image of kernel {kernel.name}, to boot")
        elif _rebuilt(kernel):
            findings.foreign.append(f"kernel {kernel.name} as rebuilt from the sender's recipe")
        elif _is_left_to_flake(kernel):
            findings.notes.append(f"Nix builds kernel {kernel.name}; its image is then checked.")
        elif _nix_rebuilds(kernel):
            findings.foreign.append(f"a build of kernel {kernel.name} {_source_of(kernel)}")
        else:
            absent.append(kernel)
    findings.differences += [_difference(kernel) for kernel in absent]
    if able := [kernel for kernel in absent if not why_not_rebuilt_here(kernel)]:
        commands = rebuild_commands(able, named or bundle or run.path, here=True)
        advice = (
            "Ask for a bundle made with --files, or read the diffs, whose build runs as you, and"
        )
        findings.differences[-1] += "\n  ".join([f"\n{advice} rebuild:", *commands])
    if carried_roots(run, bundle):
        findings.foreign.append("the sender's counted guests, with its workloads and lab in them")
    return findings


def provide_kernels(
    run: Run, bundle: Path | None, private: Path, allow_differences: bool = False
) -> dict[str, Kernel]:
    """By target. A kernel that `check_kernels` called a difference is the nearest one at hand."""
    roots = carried_roots(run, bundle, private) if run.plan.counted else None
    provided: dict[str, Kernel] = {}
    for recorded in recorded_kernels(run):
        kernel = replace(_provide(recorded, bundle, private, allow_differences), roots=roots)
        provided |= dict.fromkeys(recorded.targets, kernel)
    return provided


def _pack_recipe(kernel: Recorded) -> Packing:
    if why := kernel.why_no_rebuild:
        return Packing(gaps=[f"Kernel {kernel.name} cannot be built again: {why}."])
    assert kernel.recipe
    recipe = f"{layout.RUN}/{FOLDER}/{kernel.file(RECIPE).name}"
    gaps = [f"Kernel {kernel.name} may not build the same: {gap}." for gap in kernel.recipe.gaps]
    if (base := kernel.recipe.base) and not base.is_public:
        gaps.append(f"Kernel {kernel.name} is based on {base}, which is not known to be public.")
    readme = [f"Kernel {kernel.name} is {_source_of(kernel)}.", f"  Options and tools: {recipe}"]
    return Packing(gaps=[*map(printable, gaps)], readme=readme)


def _pack_image(kernel: Recorded, earlier: Path | None) -> Packing:
    folder = _carried(kernel, earlier) or kernel.in_cache()
    if not folder and not _is_foreign_to_flake(kernel) and (named := kernel.under_its_name()):
        folder = named.folder if kernel.is_image(named.image) else None
    if not folder:
        return Packing(gaps=[f"The image of kernel {kernel.name} was no longer at hand."])
    if _may_be_private(kernel, folder):
        why = "it may hold a secret or the home path"
        return Packing(gaps=[f"The image of kernel {kernel.name} is left out, as {why}."])
    files = [path for path in (folder / "bzImage", folder / store.CODE) if path.is_file()]
    carried = {f"{kernel.carried}/{path.name}": path for path in files}
    return Packing(carried, [f"the image of kernel {kernel.name}"])


def _may_be_private(kernel: Recorded, folder: Path) -> bool:
    """An image is compressed, so its configuration and its code are searched in its place."""
    config, code = folder / "config", folder / store.CODE
    text = config.read_text(errors="replace") if config.is_file() else ""
    gaps = kernel.recipe.gaps if kernel.recipe else []
    if code.is_file() and (kernel.why_no_rebuild or gaps):
        text += b"\n".join(re.findall(rb"[ -~]{6,}", gzip.decompress(code.read_bytes()))).decode()
    text = text.replace("/root/initrd", "")  # Linux's own, and no file of a user called root
    return redact(text) != text or "PRIVATE KEY-----" in text


def _source_of(kernel: Recorded) -> str:
    recipe = kernel.recipe or Recipe()
    if recipe.from_flake:
        return f"the flake's kernel-{kernel.variant.name}"
    diff = f" with {layout.RUN}/{FOLDER}/{kernel.file(DIFF).name}" if recipe.diff_sha256 else ""
    return printable(f"from {recipe.base}{diff}")


def _own_copy(kernel: Recorded, bundle: Path | None) -> Kernel | None:
    """One that this machine's user built or chose. A name decides, wherever it is taken."""
    would_be_built = kernel.is_named and comes_from_flake(kernel.name)
    if not would_be_built and (own := kernel.under_its_name()):
        if kernel.sha256 and not kernel.is_image(own.image):
            return None
    elif (folder := kernel.in_cache()) and not _rebuilt(kernel):
        own = kernel.as_kernel(folder)
    else:
        return None
    other = _carried(kernel, bundle) or _rebuilt(kernel)
    # Without its code, as when it is from a tarball, the changed functions would be unknown.
    return None if other and (other / store.CODE).is_file() and not own.code.is_file() else own


def _carried(kernel: Recorded, bundle: Path | None) -> Path | None:
    folder = bundle / kernel.carried if bundle else None
    return folder if folder and kernel.is_image(folder / "bzImage") else None


def _rebuilt(kernel: Recorded) -> Path | None:
    folder = store.rebuilt(kernel.sha256)
    return folder if folder and kernel.is_image(folder / "bzImage") else None


def _is_foreign_to_flake(kernel: Recorded) -> bool:
    """Whether Nix would build another kernel for its name."""
    is_ours = not kernel.recipe or kernel.recipe.from_flake
    return kernel.is_named and comes_from_flake(kernel.name) and not is_ours


def _is_left_to_flake(kernel: Recorded) -> bool:
    return kernel.is_named and comes_from_flake(kernel.name) and not _is_foreign_to_flake(kernel)


def _nix_rebuilds(kernel: Recorded) -> bool:
    base = kernel.recipe.base if kernel.recipe else None
    if not (under_nix() and base) or kernel.why_no_rebuild or other_tools(kernel):
        return False
    return bool(base.url or local_source(base, []))


def _difference(kernel: Recorded) -> str:
    named = None if _is_foreign_to_flake(kernel) else kernel.under_its_name()
    here = f"is another image here, {file_sha256(named.image)[:16]}" if named else "is not here"
    sentence = f"kernel {kernel.name} ({kernel.sha256[:16] or 'never booted'}) {here}"
    if why := why_not_rebuilt_here(kernel):
        is_plain = kernel.is_named and "@" not in kernel.name and not (named or kernel.recipe)
        build = f", or try `bytelab kernel build {shlex.quote(kernel.name)}`" if is_plain else ""
        return f"{sentence}, and {why}; ask for a bundle made with --files{build}"
    tools = other_tools(kernel)
    tools += ["`nix develop` has the pin's tools"] if tools and under_nix() else []
    return "; ".join([f"{sentence}. It is {_source_of(kernel)}", *tools])


def _provide(
    recorded: Recorded, bundle: Path | None, private: Path, allow_differences: bool
) -> Kernel:
    if kernel := _own_copy(recorded, bundle):
        return kernel
    if folder := _carried(recorded, bundle):
        return recorded.as_kernel(_unpacked(recorded, folder, private))
    if folder := _rebuilt(recorded):
        return recorded.as_kernel(folder)
    if _is_left_to_flake(recorded):
        kernel = find_kernel(recorded.name)
    elif _nix_rebuilds(recorded):
        kernel = build_again(recorded, [], partial(print, file=sys.stderr))
    elif folder := store.rebuilt(recorded.sha256):
        return recorded.as_kernel(folder)
    elif kernel := recorded.under_its_name():
        return kernel
    else:
        raise InputError(f"there is nothing to boot: {_difference(recorded)}")
    if recorded.sha256 and not recorded.is_image(kernel.image) and not allow_differences:
        remedy = "ask for a bundle made with --files, or give --allow-differences"
        raise InputError(f"{why_another_image(recorded, kernel)}; {remedy}")
    return kernel


def _unpacked(kernel: Recorded, carried: Path, private: Path) -> Path:
    """Lays the image out as a build's folder, with what the run knows of it."""
    folder = Path(private, kernel.carried)
    folder.mkdir(parents=True, exist_ok=True)
    files = {name: carried / name for name in ("bzImage", store.CODE)}
    files |= {name: kernel.file(name) for name in ("config", RECIPE, DIFF)}
    if not files["config"].is_file():
        raise InputError(f"the run is damaged: it lacks the configuration of kernel {kernel.name}")
    for name, path in files.items():
        if path.is_file():
            shutil.copyfile(path, folder / name)
    if kernel.recipe or not kernel.own_config:
        options = kernel.recipe.options if kernel.recipe else kernel.variant.guest_options
        (folder / store.WANTED).write_text(format_options(options))
    return folder
