"""What a cell of the transport family stands for: its way's name, and the catch of that way."""

from bytelab_analysis.summary import Result
from bytelab_analysis.units import format_size, size_or_none

STREAM, ROUNDTRIP, FILE = "transport-stream", "transport-roundtrip", "transport-file"

_CATCHES = {
    "pipe": "one direction only, with no message boundaries",
    "vmsplice": "a buffer must not change until the reader has it",
    "unix": "its buffer is capped by net.core.wmem_max",
    "tcp": "any local user can connect to the port",
    "shm": "you write the ring, and must notice a dead peer yourself",
    "read-write": "the bytes pass through a buffer of yours, which must not be small",
    "mmap": "the source must be mappable, and touching it after it shrinks raises SIGBUS",
    "sendfile": "the program never sees the bytes",
    "splice": "needs a pipe in between, and the program never sees the bytes",
    "copy-file-range": "can refuse to cross file systems",
    "io-uring": "containers often forbid it, and its workers may take another CPU",
}
_NOT_COPIED = {
    "reflink": "a reflink: the files share their blocks, and no bytes were moved",
    "offloaded": "the file system or its server did the copy, and no bytes passed through here",
}


def size_of(result: Result, key: str = "size") -> int:
    return size_or_none(result.params.get(key, "")) or 0


def spins(result: Result) -> bool:
    return result.params.get("wait") == "spin"


def shortcut(result: Result) -> str:
    """`reflink` or `offloaded` if any of its copies was one, and otherwise empty."""
    made = (str(sample.facts.get("copy")) for sample in result.ok)
    return next((how for how in made if how in _NOT_COPIED), "")


def way_name(result: Result, settings: bool = True) -> str:
    """`shm (spinning, other CPU)`. Without `settings`, cells that only tune a way share a name."""
    params, details = result.params, []
    if result.experiment == ROUNDTRIP:
        details.append("spinning" if spins(result) else "sleeping")
        details.append("same CPU" if params.get("name") == "same-cpu" else "other CPU")
    elif result.experiment == FILE:
        details += [shortcut(result), "O_DIRECT" if params.get("direct") else ""]
        if settings:
            details.append(f"{format_size(size_of(result, 'buffer'))} a call")
            details += [f"depth {params['depth']}"] if "depth" in params else []
    detail = ", ".join(filter(None, details))
    return f"{params['via']} ({detail})" if detail else str(params["via"])


def catch_of(result: Result) -> str:
    """What choosing this way commits a program to, on any machine."""
    if how := shortcut(result):
        return _NOT_COPIED[how]
    catches = [_CATCHES.get(str(result.params["via"]), "")]
    if spins(result):
        cpus = "a CPU" if result.params.get("name") == "same-cpu" else "two CPUs"
        catches.insert(0, f"keeps {cpus} busy even when there is nothing to send")
    if result.params.get("direct"):
        catches.append("buffers must be aligned, and the source is not cached afterwards")
    if result.facts.get("nodelay") == 0:
        catches.append("Nagle's algorithm holds small messages back")
    if result.facts.get("cpu_omits_softirq"):
        catches.append("this kernel leaves softirq time out of its CPU figure")
    return "; ".join(filter(None, catches))
