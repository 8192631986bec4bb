"""The questions that the decision table answers, and the cells that compete in each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import log

from bytelab_analysis.model import Params
from bytelab_analysis.results.metrics import METRICS, Metric
from bytelab_analysis.summary import Result, Summary, matches
from bytelab_analysis.transports.ways import FILE, ROUNDTRIP, STREAM, shortcut, size_of, spins
from bytelab_analysis.units import format_size

_SMALL, _BULK = 64, 256 << 10  # the message sizes that are judged, or the nearest that were run
_LARGEST_SMALL, _SMALLEST_BULK = 4 << 10, 64 << 10
_THROUGHPUT, _CPU, _LATENCY = (
    METRICS[name] for name in ("throughput", "cpu_ns_per_byte", "latency_p50_ns")
)
_PLAIN_STREAM: Params = {"via": "pipe"}
_PLAIN_ROUNDTRIP: Params = {"via": "pipe", "wait": "sleep"}
_PLAIN_FILE: Params = {"via": "read-write", "buffer": "128K", "direct": False}


@dataclass(frozen=True)
class Need:
    name: str
    setting: str  # what all its cells have in common
    metric: Metric
    cells: Sequence[Result]  # with those that were skipped or failed
    plain: Params  # the way that a program takes without thinking about it

    def plain_among(self, results: Sequence[Result]) -> Result | None:
        """Left alone, the scheduler puts two processes on different CPUs."""
        found = [result for result in results if matches(result.params, self.plain)]
        return min(found, key=lambda r: r.params.get("name") == "same-cpu", default=None)


def _nearest_size(results: Sequence[Result], wanted: int) -> tuple[str, list[Result]]:
    sizes = sorted({size_of(result) for result in results} - {0})
    size = min(sizes, key=lambda size: abs(log(size / wanted)), default=0)
    return format_size(size), [result for result in results if size and size_of(result) == size]


def needs(summary: Summary, target: str) -> Iterator[Need]:
    def cells(experiment: str) -> list[Result]:
        results = summary.select(experiment, target=target)
        return [r for r in results if "via" in r.params and not r.unaffected]

    streams = cells(STREAM)
    size, small = _nearest_size([r for r in streams if size_of(r) <= _LARGEST_SMALL], _SMALL)
    yield Need("small messages", f"{size} each", _THROUGHPUT, small, _PLAIN_STREAM)
    bulk_size, bulk = _nearest_size([r for r in streams if size_of(r) >= _SMALLEST_BULK], _BULK)
    yield Need("bulk streams", f"{bulk_size} a call", _THROUGHPUT, bulk, _PLAIN_STREAM)

    size, trips = _nearest_size(cells(ROUNDTRIP), _SMALL)
    setting, sleeping = f"{size} there and back", [r for r in trips if not spins(r)]
    yield Need("lowest latency", setting, _LATENCY, trips, _PLAIN_ROUNDTRIP)
    if len(sleeping) < len(trips):
        yield Need("lowest latency without spinning", setting, _LATENCY, sleeping, _PLAIN_ROUNDTRIP)
    yield Need("least CPU", f"{bulk_size} a call", _CPU, bulk, _PLAIN_STREAM)

    for cache in ("cached", "cold"):
        copies = [r for r in cells(FILE) if r.params.get("name") == cache]
        yield Need("file copies", cache, _THROUGHPUT, copies, _PLAIN_FILE)
        if len(moved := [r for r in copies if not shortcut(r)]) < len(copies):
            yield Need("file copies that move the bytes", cache, _THROUGHPUT, moved, _PLAIN_FILE)
