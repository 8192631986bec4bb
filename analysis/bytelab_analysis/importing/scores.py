"""Finds the scores in a harness's saved output, and makes samples of them."""

from collections.abc import Callable, Iterator

from bytelab_analysis.harnesses.amounts import amounts_of
from bytelab_analysis.harnesses.reading import Reading
from bytelab_analysis.harnesses.scores import HARNESSES, read_scores
from bytelab_analysis.model import BENCHMARK, Sample, Scoring, digest

Scores = dict[str, dict[str, list[Reading]]]  # by format, then by benchmark


def find_scores(text: str, hide: Callable[[str], str]) -> Scores:
    """Tries every format, since one log may hold several. Raises ValueError."""
    found = {name: read_scores(text, Scoring(name), hide) for name in HARNESSES}
    return {name: benchmarks for name, benchmarks in found.items() if benchmarks}


def score_samples(experiment: str, name: str, readings: list[Reading]) -> Iterator[Sample]:
    """Each repetition that a file holds is a sample, as it is to the harness's own statistics."""
    for number, reading in enumerate(readings):
        trial = digest(experiment, name, number)
        sample = Sample(trial, experiment, name, number, "ok", params={BENCHMARK: name})
        if reading.problem:
            sample.status, sample.reason = "skipped", reading.problem
        else:
            amounts = amounts_of(reading)
            sample.ns, sample.bytes, sample.ops = amounts.ns, amounts.bytes, amounts.ops
            sample.metrics, sample.scale = amounts.metrics, reading.scale
        yield sample
