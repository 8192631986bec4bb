"""Finds what a rule refers to in a run, or says what the run or the machine lacks."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from bytelab_analysis.claims.rules import Reference
from bytelab_analysis.decisions.questions import Question
from bytelab_analysis.model import Environment, Params
from bytelab_analysis.profiles import Counters, Profile, Profiles
from bytelab_analysis.summary import Result, Summary, matches

ClaimVerdict = Literal["reproduced", "contradicted", "inconclusive", "not-measured"]
Size = Literal["", "agrees", "smaller", "larger", "unclear"]


@dataclass(frozen=True)
class Ruling:
    """What one case of one rule came to."""

    verdict: ClaimVerdict
    measured: str
    reason: str
    size: Size = ""  # beside the published size, where the rule holds and one was published
    question: Question | None = None  # what more rounds would tell


class Missing(Exception):
    """A rule cannot be applied. The message names what is lacking, and the remedy."""


def decide(holds: bool, fails: bool) -> ClaimVerdict:
    return "reproduced" if holds else "contradicted" if fails else "inconclusive"


def could_be(params: Params, wanted: Params) -> bool:
    """Whether a cell has the wanted values, leaving aside those that its sweep adds."""
    return matches(params, {key: value for key, value in wanted.items() if key in params})


def _changes_nothing(environment: Environment) -> bool:
    return replace(environment, description="", source="") == Environment(environment.name)


class Evidence:
    """Each look-up raises Missing."""

    def __init__(self, summary: Summary) -> None:
        self._summary = summary
        self._plan = summary.run.plan

    @cached_property
    def _profiles(self) -> Profiles:
        return Profiles(self._summary.run)

    def target(self, cell: Reference) -> str | None:
        """Where the cell is to be found, if the run has that kernel and that environment.

        Unless it names them, they are the run's first kernel, and an environment that changes
        nothing: the authors measured glibc and its allocator.
        """
        plan = self._plan
        kernel = cell.kernel or plan.kernel_of(plan.targets[0])
        for target in plan.targets:
            environment = plan.environment_of(target)
            if cell.environment:
                fits = environment is not None and environment.name == cell.environment
            else:
                fits = environment is None or _changes_nothing(environment)
            if fits and plan.kernel_of(target) == kernel:
                return target
        return None

    def options_for(self, cells: list[Reference]) -> str:
        """The reason to give where `target` finds nothing for one of a claim's cells."""
        kernels = [cell.kernel for cell in cells if cell.kernel]
        environments = [cell.environment or "system" for cell in cells]
        if not (self._plan.environments or any(cell.environment for cell in cells)):
            environments = []
        environments.sort(key=lambda name: name != "system")  # the first one is the baseline
        options = [f"--kernel {name}" for name in kernels]
        options += [f"--environment {name}" for name in environments]
        what = "kernels" if kernels else "environments"
        if kernels and environments:
            what = "kernels and environments"
        return f"the run lacks the {what} to compare; use {' '.join(dict.fromkeys(options))}"

    def result(self, cell: Reference) -> Result:
        if not (target := self.target(cell)):
            raise Missing(self.options_for([cell]))
        wanted = cell.params
        results = self._summary.select(cell.experiment, target=target)
        results = [result for result in results if could_be(result.params, wanted)]
        for result in results:
            if result.status != "ok":
                fate = {"skipped": "was skipped", "timeout": "timed out"}.get(result.status)
                raise Missing(f"{cell.experiment} {fate or 'failed'}: {'; '.join(result.reasons)}")
        found = [result for result in results if matches(result.params, wanted)]
        if len(found) > 1:
            raise Missing(f"{cell} fits {len(found)} results, and a rule needs one")
        if not found:
            raise Missing(self._why_absent(cell))
        if why := found[0].unaffected:
            raise Missing(f"{cell.environment} had no effect on {cell.cell}, as {why}")
        return found[0]

    def timing(self, cell: Reference) -> Result:
        result = self.result(cell)
        if result.mode.emulated:
            raise Missing("the guest was emulated, so its timings decide nothing; it needs KVM")
        if result.mode.counted:
            raise Missing("the guest was counted, and counts say nothing of speed; it needs KVM")
        return result

    def metric(self, cell: Reference) -> str:
        return self._summary.experiments[cell.experiment].metric

    def profile(self, cell: Reference) -> Profile:
        """Of the first stage, with named kernel frames."""
        experiment, name, target = self._place(cell)
        profile = self._profiles.stage(experiment, name, 0, target)
        if not profile or not profile.stacks.total:
            reason = self._profiles.why_no_stacks(experiment, name, target)
            raise Missing(f"no profile: {reason or 'perf took no samples'}")
        if not profile.kernel_frames or profile.stacks.unknown_share > 0.5:
            raise Missing(
                "the profile has no named kernel frames; run as root, or lower "
                "kernel.perf_event_paranoid and kernel.kptr_restrict"
            )
        return profile

    def counters(self, cell: Reference) -> Counters:
        place = self._place(cell)
        if not (counters := self._profiles.counters(*place)):
            raise Missing(f"no counters: {self._profiles.why_no_counters(*place)}")
        return counters

    def _place(self, cell: Reference) -> tuple[str, str, str]:
        result = self.result(cell)
        return result.experiment, (result.planned or result).name, result.target

    def _why_absent(self, cell: Reference) -> str:
        planned = [each for each in self._plan.cells if each.experiment == cell.experiment]
        if not any(could_be(each.params, cell.params) for each in planned):
            absent = cell if planned else cell.experiment
            return (
                f"the plan (tier {self._plan.tier}) leaves out {absent}; "
                f"`bytelab run {cell.experiment}` and `bytelab bench-all --full` include it"
            )
        if self._summary.run.partial:
            return f"the run ended before {cell.experiment}; finish it with `bytelab resume`"
        return f"the sweep reported no point {cell}"
