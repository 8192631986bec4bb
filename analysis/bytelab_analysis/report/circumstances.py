"""What a reader needs to judge a run and repeat it: its kernels, its method and its command."""

import re
from collections.abc import Iterator

from bytelab_analysis.decisions.quality import is_busy
from bytelab_analysis.files.text import open_text
from bytelab_analysis.modes import COUNTED, EMULATED, KVM
from bytelab_analysis.revisions.machine import machine_in_words
from bytelab_analysis.rundir import Run
from bytelab_analysis.rundir.differences import flatten
from bytelab_analysis.target_kinds import KERNEL
from bytelab_analysis.wording.environments import version_lines
from bytelab_analysis.wording.words import counted, listed

_OPTION = re.compile(r"^CONFIG_(\w+)=(.*)$", re.MULTILINE)
_COMPILER = "CC_VERSION_TEXT"


def circumstances(run: Run) -> Iterator[str]:
    """Lines of the form `Topic: facts`."""
    yield from _kernels(run)
    yield from (f"Environment {name}: {text}" for name, text in version_lines(run))
    modes, described = {s.mode for s in run.samples}, run.manifest.get("targets", {}).values()
    qemu = f"QEMU {listed(sorted({str(d['qemu']) for d in described if 'qemu' in d}))}".strip()
    if COUNTED in modes:
        yield (
            f"Method: instructions counted on one CPU that {qemu} emulates, in "
            f"{counted(run.plan.rounds, 'round')}. Counts are not speeds: they cannot see caches, "
            "contention, or what an instruction costs."
        )
    elif machine := machine_in_words(run):
        busy = " It was busy." if is_busy(run.manifest.get("load", {})) else ""
        yield f"Machine: {machine}.{busy}"
    if KVM in modes:
        yield "Method: timed in guests under KVM, with a fresh boot for each round."
    if EMULATED in modes:
        yield "Method: emulated. Such timings say nothing of real hardware, and get no verdict."
    if version := run.manifest.get("bytelab"):
        source = run.manifest.get("source", {})
        changes = " with changes" if source.get("dirty") else ""
        revision = f" ({commit[:12]}{changes})" if (commit := source.get("revision")) else ""
        yield f"Tool: bytelab {version}{revision}"


def _kernels(run: Run) -> Iterator[str]:
    described = run.manifest.get("targets", {})
    # The fullest description comes last and so wins: a missing environment's target has none.
    kernels = dict.fromkeys(map(run.plan.kernel_of, run.plan.targets_of(KERNEL)), "")
    for target in sorted(run.plan.targets_of(KERNEL), key=lambda t: len(described.get(t, {}))):
        kernels[run.plan.kernel_of(target)] = target
    targets = [*kernels]
    options = {name: _options(run, name) or _options(run, t) for name, t in kernels.items()}
    yield from _by_target("Kernel", {name: _kernel(run, t) for name, t in kernels.items()})
    yield from _by_target(
        "Compiler", {t: found.get(_COMPILER, "").strip('"') for t, found in options.items()}
    )
    for target in targets[1:]:
        old, new = options[targets[0]], options[target]
        names = sorted(name for name in {*old, *new} if old.get(name) != new.get(name))
        changes = [f"{name}={new.get(name, 'n')}" for name in names if name != _COMPILER]
        if old and new and changes:
            yield f"Options of {target}, unlike {targets[0]}: {listed(changes, 8)}"


def _by_target(topic: str, facts: dict[str, str]) -> Iterator[str]:
    """What all targets share is said once."""
    if len(set(facts.values())) == 1:
        yield from (f"{topic}: {fact}" for fact in set(facts.values()) if fact)
    else:
        yield from (f"{topic} of {target}: {fact}" for target, fact in facts.items() if fact)


def _kernel(run: Run, target: str) -> str:
    described = run.manifest.get("targets", {}).get(target, {})
    facts = flatten(described)
    release, variant = facts.get("kernel.release"), described.get("variant")
    config = "own configuration, booted as" if described.get("own_config") else "configuration"
    settings = {key: str(value) for key, value in described.get("settings", {}).items()}
    parts = [
        release and f"Linux {release} for x86-64",
        variant and f'{config} "{variant}"',
    ]
    chosen = ", ".join(f"{key}={value}" for key, value in settings.items() if value != "nothing")
    return ", ".join(filter(None, parts)) + (f" ({chosen})" if chosen else "")


def _options(run: Run, target: str) -> dict[str, str]:
    saved = {path.stem: path for path in (run.path / "kernels").glob("*.config")}
    if target not in saved:
        return {}
    with open_text(saved[target], errors="replace") as config:
        return dict(_OPTION.findall(config.read()))
