"""What the lab needs of a kernel whose configuration is the user's own."""

from collections.abc import Callable, Mapping

from bytelab_analysis.errors import InputError

# Each option must be built in, since a guest loads no module.
_ANY_GUEST = {
    "the console": "X86_64 TTY SERIAL_8250 SERIAL_8250_CONSOLE",
    "programs": "BINFMT_ELF BINFMT_SCRIPT PROC_FS SYSFS DEVTMPFS TMPFS FUTEX SIGNALFD UNIX",
}
_COUNTED_GUEST = {"its files": "BLK_DEV_INITRD", "the names of functions": "KALLSYMS"}
_TIMED_GUEST = {
    "its CPUs": "SMP X86_MPPARSE",
    "its devices": "DEVTMPFS_MOUNT VIRTIO_MMIO VIRTIO_MMIO_CMDLINE_DEVICES VIRTIO_CONSOLE",
    "the host's files": "NET_9P NET_9P_VIRTIO 9P_FS OVERLAY_FS",
    "the scratch disk": "VIRTIO_BLK EXT4_FS",
}


def lacking(options: Mapping[str, str], counted: bool) -> str:
    """Names what a guest of that kind would miss, and for what. Empty if it can boot."""
    missing = {
        purpose: [f"CONFIG_{n}=y" for n in names.split() if options.get(f"CONFIG_{n}") != "y"]
        for purpose, names in (_ANY_GUEST | (_COUNTED_GUEST if counted else _TIMED_GUEST)).items()
    }
    return "; ".join(f"{', '.join(names)} for {why}" for why, names in missing.items() if names)


def vet_own_config(options: Mapping[str, str], name: str, say: Callable[[str], None]) -> None:
    """Refuses a kernel that no guest could boot, and says what any other cannot do."""
    to_count, to_time = lacking(options, counted=True), lacking(options, counted=False)
    if to_count and to_time:
        raise InputError(
            f"{name} lacks what a guest needs. To be counted: {to_count}. To be timed: {to_time}"
        )
    if to_time:
        say(f"warning: only --accel count can boot it. To be timed, it needs {to_time}")
    if to_count:
        say(f"warning: --accel count cannot boot it. To be counted, it needs {to_count}")


def has_ram_disk(options: Mapping[str, str]) -> bool:
    """Whether a counted guest can have a scratch disk."""
    return options.get("CONFIG_BLK_DEV_RAM") == options.get("CONFIG_EXT4_FS") == "y"
