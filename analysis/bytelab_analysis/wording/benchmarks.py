"""The benchmarks that only some of an experiment's commands print, and so have no comparison."""

from collections import defaultdict
from collections.abc import Iterator

from bytelab_analysis.model import BENCHMARK
from bytelab_analysis.results.doubts import few
from bytelab_analysis.summary import Summary
from bytelab_analysis.wording.words import listed

_NAMES_SHOWN = 12


def unmatched_benchmarks(summary: Summary) -> Iterator[str]:
    """A sentence for each set of commands that has benchmarks which the others lack."""
    for experiment in summary.experiments:
        printers: dict[str, dict[str, None]] = defaultdict(dict)
        for result in summary.select(experiment):
            if result.planned and result.planned.score and BENCHMARK in result.params:
                printers[str(result.params[BENCHMARK])][f"'{result.planned.name}'"] = None
        everyone = {cell for cells in printers.values() for cell in cells}
        if 2 < len(everyone) == len(printers) == sum(map(len, printers.values())):
            continue  # a suite, with a cell for each benchmark
        unmatched: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for benchmark, cells in printers.items():
            if len(cells) < len(everyone):
                unmatched[tuple(cells)].append(benchmark)
        for owners, names in unmatched.items():
            have, noun = "have" if owners[1:] else "has", "benchmarks" if names[1:] else "benchmark"
            yield f"only {few([*owners])} {have} the {noun} {listed(names, _NAMES_SHOWN)}."
