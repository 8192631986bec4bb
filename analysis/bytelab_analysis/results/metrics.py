"""What can be read from a sample. Tables, charts, comparisons, gates and exports take any of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from bytelab_analysis.errors import InputError, suggest
from bytelab_analysis.model import Sample

Reader = Callable[[Sample], float | None]  # None where the sample does not have it


@dataclass(frozen=True)
class Metric:
    name: str
    label: str  # for people
    unit: str
    better: Literal["higher", "lower"]
    read: Reader = field(compare=False, repr=False)
    floor: float = 0  # the least that is resolved; a smaller value enters a ratio as this
    counted: bool = False  # it comes from counting instructions, and no clock has a part in it
    is_speed: bool = False  # a way to show SPEED, and so compared as that

    def unit_of(self, sample: Sample) -> str:
        """The unit of a sample's value. Counts are for each operation where no bytes move."""
        return self.unit.replace("/B", "/op") if self.counted and not sample.bytes else self.unit


def _timed(read: Reader) -> Reader:
    """A counted guest's clock only counts instructions, so it gives no time of any kind."""
    return lambda sample: None if sample.mode.counted else read(sample)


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


def _count(total: str, label: str, unit: str, floor: float) -> Metric:
    read = _share(total, lambda sample: sample.bytes or sample.ops or 1)
    return Metric(f"{total}_per_byte", label, unit, "lower", read, floor, counted=True)


SPEED = Metric("speed", "speed", "1/s", "higher", _timed(lambda s: s.speed), is_speed=True)

METRICS = {
    metric.name: metric
    for metric in (
        Metric(
            "throughput",
            "throughput",
            "B/s",
            "higher",
            _timed(lambda sample: sample.speed if sample.bytes else None),
            is_speed=True,
        ),
        Metric(
            "time",
            "time",
            "ns",
            "lower",
            _timed(lambda sample: sample.ns / (sample.ops or 1)),
            is_speed=True,
        ),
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
        _count("kernel_instructions", "kernel instructions", "instr/B", 1e-6),
        _count("user_instructions", "user instructions", "instr/B", 1e-6),
        _count("bulk_bytes", "bulk bytes", "B/B", 1e-3),
    )
}
KERNEL_INSTRUCTIONS = METRICS["kernel_instructions_per_byte"]


def metric_named(name: str) -> Metric:
    if name not in METRICS:
        raise InputError(f"no metric is called '{name}'; {suggest(name, METRICS)}")
    return METRICS[name]


def stored_metric(name: str) -> Metric:
    """The metric of a gate's or a bisection's outcome, which calls throughput and time `speed`."""
    return METRICS.get(name, SPEED)
