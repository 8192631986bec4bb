"""Names places in a program: the site of a call, its hottest functions, and its language."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from bytelab.explain.accounting.activity import Site, Spot
from bytelab.explain.tracing.events import Mapping, real_name
from bytelab.symbols.binaries import Binary, Frame, open_binary

_MAX_FRAMES = 40
_HOTTEST = 5
_RUNTIME_FILES = re.compile(r"^(ld-|lib(c|pthread|stdc\+\+|gcc_s|std-\w+|uv)[-.])")
_RUNTIME_SOURCES = re.compile(
    r"^/rustc/|/rustlib/|/include/(c\+\+|[^/]+/bits|bits)/|/sysdeps/"
    r"|/src/(runtime|syscall|internal|os|io|net|bufio|fmt|time|log|bytes)/.*\.(go|s)$"
)
# For code that has no line numbers: the C library in a static program, and Rust's own.
_RUNTIME_FUNCTIONS = re.compile(
    r"^(_IO_|__|_dl_|<?&?(mut )?(std|core|alloc)::)"
    r"|^(f?(open|close|read|write|sync|stat|seeko?|flush|puts|putc|gets|getc|printf)|fdatasync"
    r"|p(read|write)v?|readv|writev|send(to|msg)?|recv(from|msg)?|[lf]?stat(at)?|openat|lseek|access"
    r"|(clock_)?nanosleep|u?sleep|p?poll|p?select|msync|vfprintf|putchar|new_do_write|syscall"
    r"|fcntl|madvise|vmsplice|mem(cpy|move)|buffered_vfprintf)(64)?$"
)
_GO_RUNTIME = re.compile(r"^(runtime|syscall|internal|os|io|net|time|fmt|bufio|log|bytes)[./]")
_INTERPRETERS = {"python": "Python", "pypy": "Python", "node": "JavaScript"}
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "busybox", "sync")


def _locate(mappings: Sequence[Mapping], ip: int) -> tuple[Binary, int] | None:
    for start, end, offset, path in mappings:
        if start <= ip < end and path.startswith("/"):
            binary = open_binary(real_name(path))
            address = binary.elf.address_of(ip - start + offset)
            return None if address is None else (binary, address)
    return None


def _callers(site: Site) -> Iterator[tuple[Binary, int]]:
    """Walks up the stack by the unwinding tables, or by frame pointers where there are none."""
    words, ip, sp, bp = site.stack.words, site.stack.ip, site.stack.sp, site.stack.bp
    for depth in range(_MAX_FRAMES):
        if not (found := _locate(site.mappings, ip - bool(depth))):  # within the call instruction
            return
        yield found
        rule = found[0].unwinding(found[1])
        if not rule:
            ip, sp, bp = words.get(bp + 8, 0), bp + 16, words.get(bp, 0)
        elif rule.register:
            sp = (sp if rule.register == "sp" else bp) + rule.offset
            if rule.saved_ip is not None:
                ip = words.get(sp + rule.saved_ip, 0)
            else:  # a frame that has called another has lost its link register
                ip = 0 if depth else site.stack.lr
            bp = bp if rule.saved_bp is None else words.get(sp + rule.saved_bp, 0)
        else:
            return


def _is_runtime(frame: Frame) -> bool:
    if frame.file:  # Go's -trimpath leaves only the package to tell by
        in_go = frame.file.endswith((".go", ".s")) and _GO_RUNTIME.search(frame.function)
        return bool(in_go or _RUNTIME_SOURCES.search(frame.file))
    return bool(_RUNTIME_FUNCTIONS.search(frame.function) or _GO_RUNTIME.search(frame.function))


def call_site(site: Site | None) -> str | None:
    """Names the innermost frame that is the program's own: `main at /src/log.c:14`.

    One with a line is preferred, and then one with a name: a library's insides seldom have either.
    """
    named, unnamed = [], []
    for binary, address in _callers(site) if site else ():
        name = os.path.basename(binary.elf.path)
        for frame in [] if _RUNTIME_FILES.search(name) else binary.frames(address):
            if _is_runtime(frame) or frame.function == "_start":
                continue
            if frame.file:
                return f"{frame.function} at {os.path.normpath(frame.file)}:{frame.line}"
            if frame.function:
                named.append(f"{frame.function} in {name}")
            unnamed.append(f"{name}+{address:#x}")
    return next(iter(named + unnamed), None)


def _functions(mappings: Sequence[Mapping], ips: Iterable[int]) -> dict[int, str]:
    """Names the function at each address that lies in a file, or the file if it has no symbol."""
    by_binary: dict[Binary, dict[int, int]] = defaultdict(dict)
    for ip in ips:
        if found := _locate(mappings, ip):
            by_binary[found[0]][ip] = found[1]
    names: dict[int, str] = {}
    for binary, addresses in by_binary.items():
        functions = binary.functions(addresses.values())
        unnamed = f"unnamed code in {os.path.basename(binary.elf.path)}"
        names |= {ip: functions[address] or unnamed for ip, address in addresses.items()}
    return names


def hottest(mappings: Sequence[Mapping], spots: dict[int, Spot]) -> dict[str, float]:
    """Returns the share of the samples that each of the hottest functions has."""
    names = _functions(mappings, spots) | {0: "other code"}
    samples: Counter[str] = Counter()
    for ip, spot in spots.items():
        samples[names.get(ip, "code outside any file")] += spot.samples
    return {name: round(n / samples.total(), 3) for name, n in samples.most_common(_HOTTEST)}


def language_of(executable: str) -> str:
    """Returns the language in which to give a fix, or nothing if it is not known."""
    name = os.path.basename(executable)
    if name in _SHELLS:
        return "shell"
    for prefix, language in _INTERPRETERS.items():
        if name.startswith(prefix):
            return language
    if name == "dd":
        return "dd"
    return open_binary(executable).language
