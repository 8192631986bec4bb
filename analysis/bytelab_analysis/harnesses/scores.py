"""The formats of score, and the one way from a harness's output to its benchmarks' figures."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from bytelab_analysis.files.text import printable
from bytelab_analysis.harnesses import (
    criterion,
    fio,
    go,
    google_benchmark,
    pattern,
    perf_bench,
    pyperf,
    pytest_benchmark,
    stress_ng,
    sysbench,
    will_it_scale,
)
from bytelab_analysis.harnesses.reading import Reading
from bytelab_analysis.model import Scoring

MAX_BENCHMARKS = 10_000  # in one output
_MAX_NAME = 1000
_LEAST_SPEED, _MOST = 1e-9, 1e18  # what a sample's whole numbers can hold
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\([A-Z]|\][^\a\x1b\n]*(?:\a|\x1b\\))")


@dataclass(frozen=True)
class Harness:
    read: Callable[[str], Iterable[Reading]]
    hint: str  # how to make it print its scores


HARNESSES = {
    "go": Harness(go.read, "`go test` needs -bench with a pattern that matches"),
    "criterion": Harness(criterion.read, "a benchmark that is run without cargo needs --bench"),
    "google-benchmark": Harness(google_benchmark.read, "its format must be console or json"),
    "pytest-benchmark": Harness(
        pytest_benchmark.read, "--benchmark-disable, --benchmark-skip and xdist turn it off"
    ),
    "pyperf": Harness(pyperf.read, "it needs at least two values for its summary"),
    "stress-ng": Harness(stress_ng.read, "stress-ng needs --metrics or --metrics-brief"),
    "will-it-scale": Harness(will_it_scale.read, "a test case needs -s SECONDS"),
    "perf-bench": Harness(perf_bench.read, "`perf bench` needs its default format"),
    "sysbench": Harness(sysbench.read, "sysbench needs the command `run`"),
    "fio": Harness(fio.read, "its format must be normal or json, and without --output"),
}


def plain(text: str) -> str:
    """The text without colours. A progress line that was overwritten becomes a line of its own."""
    text = _ESCAPE.sub("", text).replace("\ufeff", "").replace("\N{NO-BREAK SPACE}", " ")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_scores(
    text: str, scoring: Scoring, hide: Callable[[str], str] = str
) -> dict[str, list[Reading]]:
    """Each benchmark's readings, in the order of the output. Raises ValueError.

    `hide` takes what is private out of the names.
    """
    text = plain(text)
    try:
        found = (
            pattern.read(text, scoring) if scoring.pattern else HARNESSES[scoring.format].read(text)
        )
        readings = [_checked(reading, hide) for reading in found]
    except re.error as error:
        raise ValueError(f"the pattern is no regular expression: {error}") from error
    except (ArithmeticError, AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"not laid out as {scoring.format}'s results ({error!r:.80})") from error
    scopes: dict[str, set[str]] = defaultdict(set)
    for reading in readings:
        scopes[reading.name].add(reading.scope)
    benchmarks: dict[str, list[Reading]] = defaultdict(list)
    for reading in readings:
        clashes = len(scopes[reading.name]) > 1 and reading.scope
        benchmarks[f"{reading.scope}/{reading.name}" if clashes else reading.name].append(reading)
    if len(benchmarks) > MAX_BENCHMARKS:
        raise ValueError(f"it has more than the limit of {MAX_BENCHMARKS:,} benchmarks")
    for name, own in benchmarks.items():
        if len({reading.scale.unit for reading in own if not reading.problem}) > 1:
            raise ValueError(f"the figures of '{name}' are in different units")
    return dict(benchmarks)


def _checked(reading: Reading, hide: Callable[[str], str]) -> Reading:
    def shown(text: str) -> str:
        return printable(hide(text)).strip()[:_MAX_NAME]

    problem = shown(reading.problem)
    least = _LEAST_SPEED if reading.scale.is_speed else 0
    if not problem and not least <= reading.value < _MOST:
        problem = f"its figure is {reading.value:g} {reading.scale.unit}, which cannot be compared"
        if not reading.value:
            problem += "; give it more work, or choose a format with more digits"
    return replace(
        reading,
        name=shown(reading.name),
        scope=shown(reading.scope),
        metrics={shown(k): v for k, v in reading.metrics.items() if 0 <= v < _MOST},
        problem=problem,
    )
