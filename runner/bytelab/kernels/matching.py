"""Is a running kernel the variant that it is meant to be?"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from bytelab.kernels.catalogue import Kernel
from bytelab.kernels.kconfig import lost_options
from bytelab.kernels.running import RunningKernel, observe
from bytelab.kernels.variants import Variant, load_variants

_YES = ("1", "y", "Y", "on")


def matching_variants() -> list[str]:
    """The variants that this host's kernel is, in series and in every setting that they vary."""
    running = observe()
    return [name for name, variant in load_variants().items() if host_matches(variant, running)]


def host_matches(variant: Variant, running: RunningKernel) -> bool:
    return (
        bool(running.config)
        and _series(running.release) == variant.version
        and not lost_options(variant.own_options, running.config)
        and all(word in running.cmdline or _is_judged_by_effect(word) for word in variant.boot)
        and not _setting_differences(variant, running)
    )


def guest_differences(kernel: Kernel, running: RunningKernel) -> list[str]:
    """A guest must have every option as well. A tagged source may be of any series."""
    variant = kernel.variant
    if kernel.own_config:
        variant = replace(variant, guest_options=kernel.options)
    wrong_series = not kernel.tag and _series(running.release) != variant.version
    return [
        *([f"it is Linux {running.release}, not {variant.version}"] if wrong_series else []),
        *lost_options(variant.guest_options, running.config),
        *(f"the command line lacks {word}" for word in variant.boot if word not in running.cmdline),
        *_setting_differences(variant, running),
    ]


def preemption(running: RunningKernel) -> str:
    """The model that was configured, unless the command line chose another."""
    models = {"PREEMPT_RT": "rt", "PREEMPT": "full", "PREEMPT_LAZY": "lazy"}
    models["PREEMPT_VOLUNTARY"] = "voluntary"
    built = (model for name, model in models.items() if running.config.get(f"CONFIG_{name}") == "y")
    is_dynamic = running.config.get("CONFIG_PREEMPT_DYNAMIC") == "y"
    return (is_dynamic and _boot_value(running.cmdline, "preempt")) or next(built, "none")


def settings(running: RunningKernel) -> dict[str, str]:
    """What variants vary, by its effect where that shows: a kernel ignores unknown options."""
    return {
        "psi": _switch(running.psi),
        "mitigations": _switch(running.mitigations),
        "init_on_alloc": _init_on_alloc(running.config, running.cmdline),
        "thp": running.thp,
        "hidden": _boot_value(running.cmdline, "clearcpuid") or "nothing",
    }


def _promised_settings(variant: Variant) -> dict[str, str]:
    options, boot = variant.guest_options, variant.boot
    psi = "n" if options.get("CONFIG_PSI_DEFAULT_DISABLED") == "y" else "y"
    modes = ("always", "madvise")
    built = (
        mode for mode in modes if options.get(f"CONFIG_TRANSPARENT_HUGEPAGE_{mode.upper()}") == "y"
    )
    thp = next(built, "never")
    can_mitigate = options.get("CONFIG_CPU_MITIGATIONS") != "n"
    return {
        "psi": _switch(
            options.get("CONFIG_PSI") == "y" and (_boot_value(boot, "psi") or psi) in _YES
        ),
        "mitigations": _switch(can_mitigate and _boot_value(boot, "mitigations") != "off"),
        "init_on_alloc": _init_on_alloc(options, boot),
        "thp": _boot_value(boot, "transparent_hugepage") or thp,
        "hidden": _boot_value(boot, "clearcpuid") or "nothing",
    }


def _setting_differences(variant: Variant, running: RunningKernel) -> list[str]:
    due = _promised_settings(variant)
    return [
        *(f"{k} is {got}, not {due[k]}" for k, got in settings(running).items() if got != due[k]),
        *(f"{flag} is still visible" for flag in variant.hide if flag in running.cpu_flags),
    ]


def _is_judged_by_effect(option: str) -> bool:
    """A host may come by these through its config or sysfs, without the boot option."""
    return option.partition("=")[0] in (
        "psi",
        "mitigations",
        "init_on_alloc",
        "transparent_hugepage",
    )


def _series(release: str) -> str:
    return ".".join(re.findall(r"\d+", release)[:2])


def _boot_value(cmdline: Sequence[str], key: str) -> str | None:
    """As the kernel reads it: the last one wins."""
    values = [word.partition("=")[2] for word in cmdline if word.partition("=")[0] == key]
    return values[-1] if values else None


def _init_on_alloc(config: Mapping[str, str], cmdline: Sequence[str]) -> str:
    default = config.get("CONFIG_INIT_ON_ALLOC_DEFAULT_ON")
    return _switch((_boot_value(cmdline, "init_on_alloc") or default) in _YES)


def _switch(on: bool) -> str:
    return "on" if on else "off"
