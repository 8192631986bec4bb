"""Notices when a CPU quota holds a trial back, and keeps the lab's own work from causing that.

A quota stops a whole cgroup until its period ends, so a throttled trial's time is the quota's.
"""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from bytelab.execute.processes import suspension
from bytelab.privacy import scrub
from bytelab.restrictions import cgroups
from bytelab_analysis.model import ALLOCATED_BYTES, ALLOCATIONS, Plan, Sample
from bytelab_analysis.throttled import THROTTLED

_HARMLESS = 0.01  # of a trial's time
# A task that is held back uses no CPU time, executes nothing and allocates nothing.
_UNAFFECTED = (
    *("user_ns", "system_ns", "cpu_ns_per_byte", "instructions", "cycles"),
    *("peak_rss_bytes", ALLOCATIONS, ALLOCATED_BYTES),
)


@dataclass
class Held:
    """For how long a trial was throttled, of the time in which it was watched."""

    ns: int = 0
    of_ns: int = 0

    @property
    def matters(self) -> bool:
        return self.ns > _HARMLESS * self.of_ns

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        before, began = cgroups.throttled_ns(), time.monotonic_ns()
        try:
            yield
        finally:
            self.of_ns += time.monotonic_ns() - began
            after = cgroups.throttled_ns() if before else {}
            self.ns += max((ns - before.get(file, ns) for file, ns in after.items()), default=0)


class Throttling:
    """The executors of a session share one. It does nothing until it is given a plan."""

    def __init__(self) -> None:
        self._by_the_clock: dict[str, bool] = {}  # whether wall time judges each experiment
        self._has_bitten = False
        self._used_us: dict[Path, int] = {}  # of each quota, at the last rest

    def expect(self, plan: Plan) -> None:
        for experiment in plan.experiments:
            # Claims and advice read the times of the lab's own cells, whatever their tables show.
            metric = plan.metric or (experiment.metric if experiment.source else "")
            self._by_the_clock[experiment.name] = metric not in _UNAFFECTED

    @contextlib.contextmanager
    def timing(self, experiment: str, held: Held) -> Iterator[None]:
        """Surrounds a trial's run, or one of its turns.

        The first to be throttled may have paid for the lab's own work, and is made again like one
        that was suspended. No later one is, since that would drop the slow runs and keep the quick.
        """
        if experiment not in self._by_the_clock:
            yield
            return
        if self._has_bitten and self._by_the_clock[experiment]:
            self._rest()
        with held.watching():
            yield
        if held.matters and self._by_the_clock[experiment] and not self._has_bitten:
            self._has_bitten = True
            suspension.note()

    def judged(self, samples: list[Sample], held: Held) -> list[Sample]:
        """Turns a throttled trial into a skip, unless its experiment is judged without a clock."""
        first = samples[0]
        if not held.matters or first.status in ("skipped", "failed"):
            return samples
        reason = scrub(f"throttled by {cgroups.describe_quota()}; {cgroups.quota_remedy()}")
        share = {THROTTLED: round(min(held.ns / held.of_ns, 1), 3)}
        if first.status == "timeout":
            return [replace(s, reason=f"{s.reason}, and was {reason}") for s in samples]
        if not self._by_the_clock.get(first.experiment):
            return [replace(sample, facts=sample.facts | share) for sample in samples]
        return [
            replace(s, status="skipped", reason=reason, facts=dict(share), ns=0, metrics={})
            for s in samples
        ]

    def of_guest(self, trials: Iterator[list[Sample]]) -> Iterator[list[Sample]]:
        """Judges a timed guest's trials as they arrive. It cannot see the quota on its QEMU."""
        held = Held()
        while True:
            with (since_last := Held()).watching():
                samples = next(trials, None)
            if not samples:
                return
            # Trials that took turns arrive together, and share the verdict of the first.
            held = since_last if since_last.of_ns > samples[0].cost_ns / 2 else held
            yield self.judged(samples, held) if samples[0].mode.real_time else samples

    def _rest(self) -> None:
        """Waits for a new period, unless half of every quota is sure to be left in this one."""
        quotas = cgroups.quotas()
        spent = [q for q in quotas if q.used_us() - self._used_us.get(q.file, 0) > q.allowed_us / 2]
        if spent:
            time.sleep(max(quota.period_us for quota in spent) / 1e6)
            self._used_us |= {quota.file: quota.used_us() for quota in spent}
