"""The runs that a report is about, with everything that its sections look up."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from bytelab_analysis.claims.definitions import parse_definition
from bytelab_analysis.claims.evidence import Evidence, Missing
from bytelab_analysis.claims.judge import Judgement, judge_claims
from bytelab_analysis.cliffs.model import load_cliffs
from bytelab_analysis.compare import RunComparison, compare_summaries
from bytelab_analysis.model import NATIVE, Experiment
from bytelab_analysis.profiles import Profiles
from bytelab_analysis.report.clashes import Clash, find_clashes
from bytelab_analysis.report.entries import common_metric
from bytelab_analysis.results.metrics import Metric
from bytelab_analysis.rundir import Run
from bytelab_analysis.rundir.differences import flatten
from bytelab_analysis.summary import Comparison, Kind, Result, Summary
from bytelab_analysis.target_kinds import ENVIRONMENT
from bytelab_analysis.wording.environments import missing_environments


class Subject:
    """One run. `label` tells it from the others, and is empty when it is alone."""

    def __init__(self, run: Run, number: int, label: str, first: "Subject | None") -> None:
        self.run = run
        self.number = number
        self.label = label
        self.first = first  # the run that it is compared with
        self.summary = Summary(run)
        self.cliffs = load_cliffs(run.path)
        self.profiles = Profiles(run)
        self.modes = {sample.mode for sample in run.samples}
        self._against = {(id(c.candidate), c.kind): c for c in self.summary.comparisons}

    def against(self, result: Result, kind: Kind) -> Comparison | None:
        return self._against.get((id(result), kind))

    @cached_property
    def experiments(self) -> list[Experiment]:
        """The experiments by family. Families whose headline tells a story in steps lead."""
        planned = self.run.plan.experiments
        headlines = sorted((e for e in planned if e.headline), key=lambda e: not e.chain)
        families = [*dict.fromkeys(experiment.family for experiment in [*headlines, *planned])]
        return sorted(planned, key=lambda experiment: families.index(experiment.family))

    @cached_property
    def claims(self) -> list[Judgement]:
        return judge_claims(self.summary)

    @cached_property
    def claimed(self) -> dict[str, list[list[Result]]]:
        """For each claim, the results that each case of its rules is about."""
        evidence, found = Evidence(self.summary), defaultdict(list)
        for definition in self.run.plan.claims:
            claim, _ = parse_definition(definition, self.run.path)
            for case in (case for rule in claim.all_rules for case in rule.cases()):
                with suppress(Missing):
                    results = [*map(evidence.result, case)]
                    found[claim.id].append(results)
        return dict(found)

    @cached_property
    def clashes(self) -> list[Clash]:
        return list(find_clashes(self.summary, self.claimed))

    @cached_property
    def controls(self) -> dict[tuple[str, str], list[Comparison]]:
        """The A/A comparisons, by target and experiment."""
        found = defaultdict(list)
        for comparison in self.summary.comparisons:
            if comparison.kind == "control":
                result = comparison.candidate
                found[result.target, result.experiment].append(comparison)
        return dict(found)

    @cached_property
    def against_first(self) -> RunComparison | None:
        if not self.first:
            return None
        margin = max(self.first.run.plan.margin, self.run.plan.margin)
        return compare_summaries(self.first.summary, self.summary, margin)

    @cached_property
    def changes(self) -> dict[int, Comparison]:
        """The comparisons with the first run, by the id() of this run's result."""
        changes = self.against_first.changes if self.against_first else []
        return {id(change.candidate): change for change in changes}

    @cached_property
    def columns(self) -> list["Column"]:
        return [Column(self, target) for target in self.run.plan.targets]

    @cached_property
    def by_kernel(self) -> list[list["Column"]]:
        """The columns in groups, within which only the environment differs."""
        return _grouped(self.columns, lambda column: self.run.plan.kernel_of(column.target))


@dataclass(frozen=True)
class Column:
    """One target of one run: the things that stand side by side."""

    subject: Subject
    target: str

    @property
    def label(self) -> str:
        alone = self.subject.run.plan.targets == [NATIVE]
        return ", ".join(filter(None, [self.subject.label, "" if alone else self.target]))

    @property
    def environment(self) -> str:
        environment = self.subject.run.plan.environment_of(self.target)
        return environment.name if environment else ""

    @property
    def kernel(self) -> str:
        """The name of its kernel or build; empty on the host."""
        plan = self.subject.run.plan
        return "" if plan.targets == [NATIVE] else plan.kernel_of(self.target)

    @property
    def machine_label(self) -> str:
        """Its label without the environment."""
        return ", ".join(filter(None, [self.subject.label, self.kernel]))

    @cached_property
    def is_missing(self) -> bool:
        """Whether its environment could not be had."""
        return self.environment in missing_environments(self.subject.run)

    @cached_property
    def facts(self) -> dict[str, Any]:
        """The manifest under dotted keys. A guest has its own machine, and an import has none."""
        manifest = flatten(self.subject.run.manifest)
        own = _under(manifest, f"targets.{self.target}.")
        own = {key: value for key, value in own.items() if not key.startswith("environment.")}
        guest = own.get("accel", "native") != "native"
        rest = {k: v for k, v in manifest.items() if not k.startswith(("machine.", "targets."))}
        host = _under(manifest, "machine.")
        if guest:
            host = {f"host.{key}": value for key, value in host.items()}
        return host | rest | own

    def results(self, experiment: str) -> list[Result]:
        return self.subject.summary.select(experiment, target=self.target)

    def metric(self, experiment: str) -> Metric:
        results = self.results(experiment)
        return common_metric(results, self.subject.summary.metric(results[0]))

    def across(self, result: Result) -> Comparison | None:
        """The result against itself on the first kernel or build, or else in the first run."""
        if self.target in self.subject.summary.base_targets:
            return self.subject.against(result, self.subject.run.plan.comparison_of(self.target))
        change = self.subject.changes.get(id(result))
        return change if change and change.baseline.accel == result.accel else None

    def against_first_environment(self, result: Result) -> Comparison | None:
        return self.subject.against(result, ENVIRONMENT.comparison)


def _grouped(columns: Iterable[Column], key: Callable[[Column], str]) -> list[list[Column]]:
    groups = defaultdict(list)
    for column in columns:
        groups[key(column)].append(column)
    return [*groups.values()]


def by_environment(columns: Sequence[Column]) -> list[list[Column]]:
    """The groups of columns that `across` compares: kernels or runs, in one environment."""
    several = any(column.subject.run.plan.environments[1:] for column in columns)
    groups = _grouped(columns, lambda column: column.environment if several else "")
    return [group for group in groups if group[1:]]


def machines(subjects: Sequence[Subject]) -> list[Column]:
    """One column for each run and kernel. A missing environment's may lack the machine's facts."""
    groups = (group for subject in subjects for group in subject.by_kernel)
    return [min(group, key=lambda column: column.is_missing) for group in groups]


def _under(flat: dict[str, Any], prefix: str) -> dict[str, Any]:
    return {key.removeprefix(prefix): v for key, v in flat.items() if key.startswith(prefix)}


def cpu_name(model: object) -> str:
    return re.sub(r"\((R|TM)\)| (CPU(?= @)|Processor)\b", "", str(model or ""))


def _labels(runs: Sequence[Run]) -> list[str]:
    """The most telling names that differ: the CPUs, else the kernels, else the folders."""
    if len(runs) == 1:
        return [""]
    manifests = [flatten(run.manifest) for run in runs]
    choices = (
        [cpu_name(each.get("machine.cpu.model")) for each in manifests],
        [str(manifest.get("machine.kernel.release") or "") for manifest in manifests],
        [run.name for run in runs],
    )
    numbered = [f"{run.name} ({number})" for number, run in enumerate(runs, 1)]
    return next((names for names in choices if len(set(names) - {""}) == len(runs)), numbered)


def load_subjects(runs: Sequence[Run]) -> list[Subject]:
    """Emulated runs go last, since the first is what the others are compared with."""
    runs = sorted(runs, key=lambda run: any(sample.mode.emulated for sample in run.samples))
    subjects: list[Subject] = []
    for run, label in zip(runs, _labels(runs), strict=True):
        subjects.append(Subject(run, len(subjects) + 1, label, subjects[0] if subjects else None))
    return subjects


def all_columns(subjects: Sequence[Subject]) -> list[Column]:
    return [column for subject in subjects for column in subject.columns]
