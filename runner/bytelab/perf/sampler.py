"""A sampler interrupts a program so that perf can take its stack."""

import contextlib
from collections.abc import Iterator

from bytelab.perf.access import usual_sampling
from bytelab_analysis.perf.script import StackSample


class Sampler:
    """This sampler is the PMU's cycle counter, or else a timer. Emulated guests have another."""

    @contextlib.contextmanager
    def ticking(self, perf: str, frequency: int) -> Iterator[list[str]]:
        """Yields the options that make `perf record` sample on it."""
        yield usual_sampling(perf, frequency)

    def interrupted(self, sample: StackSample) -> StackSample:
        """Returns the sample without any frames that taking it added."""
        return sample
