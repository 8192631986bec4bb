"""What can be read from a sample. Tables, charts, comparisons, gates and exports take any of it."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from bytelab_analysis.errors import InputError, suggest
from bytelab_analysis.model import (
    ALLOCATED_BYTES,
    ALLOCATIONS,
    BYTES_PER_SECOND,
    COUNTER_SCOPE,
    SCORE,
    Better,
    Sample,
    Scale,
)
from bytelab_analysis.units import format_count

Reader = Callable[[Sample], float | None]  # None where the sample does not have it
_ALIASES = {"B/op": ALLOCATED_BYTES, "allocs/op": ALLOCATIONS}  # as Go prints them
_DECLARATION = re.compile(r"(.+?):(higher|lower)(?::(.*))?")
_ZERO = 1e-9  # stands for an exact 0 in a ratio
_NO_EVENTS = 1e-15  # the same for a count per byte, where one event in a GiB is under _ZERO


@dataclass(frozen=True)
class Metric:
    name: str  # a user's own goes by its whole declaration, such as `hits:higher:calls`
    label: str  # for people
    unit: str
    better: Better
    read: Reader = field(compare=False, repr=False)
    floor: float = 0  # the least that is resolved; a smaller value enters a ratio as this
    counted: bool = False  # it comes from counting instructions, and no clock has a part in it
    is_speed: bool = False  # a way to show SPEED, and so compared as that
    exact: bool = False  # a value of 0 is a result, and not too little to measure
    hardware: bool = False  # a PMU counted it, within the scope that its sample names

    @property
    def key(self) -> str:
        """Its name in records and exports, which is without a declaration's direction and unit."""
        return self.label if _DECLARATION.fullmatch(self.name) else self.name

    def unit_of(self, sample: Sample) -> str:
        """The unit of a sample's value. Counts are for each operation where no bytes move."""
        if self.name == "rate" and sample.scale:
            return sample.scale.unit
        if self.hardware:
            per = "/B" if sample.bytes else "/op" if sample.ops or sample.scale else "/run"
            return f"{self.unit.replace('/B', per)} {scope_mark(sample)}".rstrip()
        return self.unit.replace("/B", "/op") if self.counted and not sample.bytes else self.unit


def scope_mark(sample: Sample) -> str:
    """`(user only)`: how a sample's hardware counts differ from the usual, if they do."""
    scope = str(sample.facts.get(COUNTER_SCOPE, "")).removeprefix("user and kernel").lstrip(", ")
    return scope and f"({scope})"


def _timed(read: Reader) -> Reader:
    """A counted guest's clock only counts instructions, so it gives no time of any kind."""
    return lambda sample: None if sample.mode.counted else read(sample)


def _of_speed(read: Reader) -> Reader:
    """A score that is no time or rate says nothing of speed, and nor does how long it ran."""
    return _timed(lambda s: None if s.scale and not s.scale.is_speed else read(s))


def _throughput(sample: Sample) -> float | None:
    if sample.bytes:
        return sample.speed
    return sample.metrics.get(BYTES_PER_SECOND) if sample.scale else None


def _time(sample: Sample) -> float | None:
    return None if sample.scale and sample.bytes else sample.ns / (sample.ops or 1)


def _rate(sample: Sample) -> float | None:
    return sample.speed if sample.scale and sample.scale.unit not in ("ns", "B/s") else None


def _as_reported(name: str) -> Reader:
    return lambda sample: sample.metrics.get(name)


def _share(name: str, among: Callable[[Sample], int]) -> Reader:
    def read(sample: Sample) -> float | None:
        total, parts = sample.metrics.get(name), among(sample)
        return total / parts if total is not None and parts else None

    return read


def _cpu_time(name: str, label: str) -> Metric:
    """The kernel splits CPU time between user and system by ticks, of a millisecond at best."""
    return Metric(name, label, "ns", "lower", _timed(_as_reported(name)), floor=1e6)


def _latency(name: str, label: str) -> Metric:
    return Metric(name, label, "ns", "lower", _timed(_as_reported(name)), floor=1)


def work_of(sample: Sample) -> int:
    """What a sample's counts are divided by."""
    return sample.bytes or sample.ops or 1


def _count(total: str, label: str, unit: str, floor: float = _NO_EVENTS) -> Metric:
    read, exact = _share(total, work_of), floor == _NO_EVENTS
    return Metric(f"{total}_per_byte", label, unit, "lower", read, floor, counted=True, exact=exact)


def _hardware_count(name: str, unit: str) -> Metric:
    """Without the fact of its scope, a figure of this name is a program's own."""
    share = _share(name, work_of)

    def read(sample: Sample) -> float | None:
        return share(sample) or None if COUNTER_SCOPE in sample.facts else None

    return Metric(name, name, unit, "lower", read, hardware=True)


def _exact(name: str, label: str, unit: str) -> Metric:
    return Metric(name, label, unit, "lower", _as_reported(name), _ZERO, exact=True)


def declaration(name: str, better: Better, unit: str = "") -> str:
    """Names a user's own metric. The name says all, so whatever stores it needs nothing else."""
    return f"{name}:{better}:{unit}".removesuffix(":")


@cache
def _declared(text: str) -> Metric:
    if not (found := _DECLARATION.fullmatch(text)) or not text.isprintable():
        raise KeyError(text)
    name, unit = found[1], found[3] or ""
    better: Better = "higher" if found[2] == "higher" else "lower"
    whole = declaration(name, better, unit)
    return Metric(whole, name, unit, better, _as_reported(name), _ZERO, exact=True)


class _Catalogue(dict[str, Metric]):
    """Holds the lab's own metrics, and looks a user's up by its declaration."""

    def __missing__(self, name: str) -> Metric:
        return _declared(name)


SPEED = Metric("speed", "speed", "1/s", "higher", _of_speed(lambda s: s.speed), is_speed=True)

METRICS = _Catalogue(
    (metric.name, metric)
    for metric in (
        Metric("throughput", "throughput", "B/s", "higher", _of_speed(_throughput), is_speed=True),
        Metric("time", "time", "ns", "lower", _of_speed(_time), is_speed=True),
        Metric("rate", "rate", "1/s", "higher", _of_speed(_rate), is_speed=True),
        _cpu_time("user_ns", "user time"),
        _cpu_time("system_ns", "system time"),
        Metric("peak_rss_bytes", "peak memory", "B", "lower", _as_reported("peak_rss_bytes"), 1),
        Metric(
            "cpu_ns_per_byte",
            "CPU time",
            "ns/B",
            "lower",
            _timed(_share("cpu_ns", lambda sample: sample.bytes)),
            floor=1e-9,
        ),
        _latency("latency_p50_ns", "median latency"),
        _latency("latency_p99_ns", "99th percentile latency"),
        _latency("first_byte_ns", "wait for first byte"),
        _hardware_count("instructions", "instr/B"),
        _hardware_count("cycles", "cycles/B"),
        _exact(ALLOCATED_BYTES, "allocated memory", "B"),
        _exact(ALLOCATIONS, "allocations", "allocs"),
        _count("kernel_instructions", "kernel instructions", "instr/B", 1e-6),
        _count("user_instructions", "user instructions", "instr/B", 1e-6),
        _count("bulk_bytes", "bulk bytes", "B/B", 1e-3),
        _count("locked", "locked operations", "locked/B"),
        _count("barriers", "barriers", "barriers/B"),
        _count("switches", "context switches", "switches/B"),
        _count("misaligned_bytes", "misaligned bytes", "B/B"),
    )
)
INSTRUCTIONS = METRICS["instructions"]
HARDWARE_COUNTS = (INSTRUCTIONS, METRICS["cycles"])
KERNEL_INSTRUCTIONS = METRICS["kernel_instructions_per_byte"]
BULK_BYTES = METRICS["bulk_bytes_per_byte"]
LOCKED, BARRIERS = METRICS["locked_per_byte"], METRICS["barriers_per_byte"]
SWITCHES, MISALIGNED_BYTES = METRICS["switches_per_byte"], METRICS["misaligned_bytes_per_byte"]
HIDDEN_COUNTS = (LOCKED, BARRIERS, SWITCHES, MISALIGNED_BYTES)  # instructions hide what they cost
USER_INSTRUCTIONS = METRICS["user_instructions_per_byte"]


def _all_instructions(sample: Sample) -> float | None:
    kernel, user = KERNEL_INSTRUCTIONS.read(sample), USER_INSTRUCTIONS.read(sample)
    return None if kernel is None or user is None else kernel + user


# It judges environments, which change the work on both sides of a system call, and is what
# INSTRUCTIONS means in a counted run. No table shows it unasked, so it is not in METRICS.
ALL_INSTRUCTIONS = replace(
    KERNEL_INSTRUCTIONS,
    name="all_instructions_per_byte",
    label="total instructions",
    read=_all_instructions,
)


def count_unit(unit: str) -> tuple[str, float]:
    """The unit in which to show a count, and how many of the metric's own it holds.

    Events are too rare to read for each byte, and their metric's label already names them.
    """
    what, _, per = unit.partition("/")
    if what not in ("locked", "barriers", "switches") or per not in ("B", "op"):
        return unit, 1
    return ("per MiB", 1 / 2**20) if per == "B" else ("per op", 1)


def from_and_to(before: float, after: float, unit: str) -> str:
    """`from 0 to 256 per MiB`"""
    unit, scale = count_unit(unit)
    return f"from {format_count(before / scale)} to {format_count(after / scale)} {unit}"


def find_metric(name: str, declared: Iterable[str] = ()) -> Metric | None:
    """One of the lab's metrics, a declaration, or the short name of one that is `declared`."""
    name = {METRICS[each].key: each for each in declared}.get(name) or _ALIASES.get(name, name)
    try:
        return METRICS[name]
    except KeyError:
        return None


def metric_named(name: str, declared: Sequence[str] = ()) -> Metric:
    if not (metric := find_metric(name, declared)):
        hint = suggest(name, {*METRICS, *(METRICS[each].key for each in declared)})
        raise InputError(
            f"no metric is called '{name}'; {hint} (for one of your own, say which way is better: "
            f"{name}:higher or {name}:lower)"
        )
    return metric


def metric_of_score(scale: Scale) -> Metric:
    """The metric that shows a score in its own terms."""
    if not scale.is_speed:
        return METRICS[declaration(SCORE, scale.better, scale.unit)]
    return METRICS[{"ns": "time", "B/s": "throughput"}.get(scale.unit, "rate")]


def stored_metric(name: str) -> Metric:
    """The metric of a gate's or a bisection's outcome, which calls throughput and time `speed`."""
    return ALL_INSTRUCTIONS if name == ALL_INSTRUCTIONS.name else find_metric(name) or SPEED
