"""The opening answers: what was compared, how much it gave, and what to do."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bytelab_analysis.document.blocks import (
    Block,
    Fold,
    Headline,
    Headlines,
    Section,
    experiment_anchor,
    profile_anchor,
)
from bytelab_analysis.model import BENCHMARK, Experiment
from bytelab_analysis.modes import COUNTED
from bytelab_analysis.report.cell_words import advice, conditions, described
from bytelab_analysis.report.entries import common_metric, why_not_the_quotient
from bytelab_analysis.report.grouping import group_of
from bytelab_analysis.report.sections.claims import claims_tally
from bytelab_analysis.report.sections.cliffs import slowdown_of
from bytelab_analysis.report.sections.transports import transports_headlines
from bytelab_analysis.report.subjects import Subject, machines
from bytelab_analysis.results.metrics import INSTRUCTIONS, Metric
from bytelab_analysis.summary import Comparison, Result, compare
from bytelab_analysis.units import format_number, format_percent
from bytelab_analysis.wording.figures import format_result, how_far
from bytelab_analysis.wording.floors import why_no_ratio
from bytelab_analysis.wording.ratios import (
    ratio_of,
    verdict_of,
)
from bytelab_analysis.wording.words import counted, listed, sentence

_MAX_EXPERIMENTS = 5
_TIME_IT = "Time it before you act: fewer instructions need not take less time."
_WAIT = "Do not act on this difference yet."


def findings_section(subjects: Sequence[Subject]) -> Section:
    blocks: list[Block] = []
    for subject in subjects:
        if found := list(_findings(subject)):
            own = Headlines(found)
            blocks.append(Fold(subject.label, [own], len(subjects) == 2) if subject.label else own)
    return Section("findings", "What each run found" if subjects[1:] else "Findings", blocks)


def _findings(subject: Subject) -> Iterator[Headline]:
    yield from _failures(subject)
    if subject.run.plan.kind in ("gate", "bisect"):
        return  # their verdict is their finding
    ways = [*transports_headlines(subject)]
    experiments = [e for e in subject.experiments if not (ways and e.family == "transport")]
    answers = [found for e in experiments if (found := _Answer.of(subject, e))]
    chosen = [answer for answer in answers if answer.experiment.headline] or answers
    yield from (answer.headline() for answer in chosen[:_MAX_EXPERIMENTS])
    yield from [] if any(answer.experiment.headline for answer in chosen) else ways
    yield from _cliffs(subject)
    if decided := [c for c in subject.claims if c.verdict in ("reproduced", "contradicted")]:
        held = sum(claim.verdict == "reproduced" for claim in decided)
        text = f"Of {len(subject.claims)} in all: {claims_tally(subject.claims)}."
        topic = "Results from published articles, tried again here"
        tip = "Look up a claim's verdict here before you act on it."
        yield Headline(
            f"{held} of {len(decided)} hold", text, "claims", topic, tip, "of those decided"
        )
    yield from _profile(subject)


class _Answer:
    """What one experiment found on the run's first target."""

    def __init__(self, subject: Subject, experiment: Experiment, results: list[Result]) -> None:
        self.subject, self.experiment = subject, experiment
        self.metric: Metric = common_metric(results, subject.summary.metric(results[0]))
        self.ranked = sorted((r for r in results if self.metric in r.metrics), key=self._cost)

    @classmethod
    def of(cls, subject: Subject, experiment: Experiment) -> "_Answer | None":
        results = machines([subject])[0].results(experiment.name)
        results = [r for r in results if r.status == "ok" and not r.unaffected]
        results = [r for r in results if group_of(r) != "reference"]
        if len({r.params.get(BENCHMARK) for r in results if r.scale}) > 1:
            # Benchmarks do different work, so only one that has a baseline can be a finding.
            results = [r for r in results if subject.against(r, "baseline")]
        answer = cls(subject, experiment, results) if results else None
        return answer if answer and answer.ranked else None

    def _cost(self, result: Result) -> float:
        estimate = result.estimate(self.metric)
        assert estimate
        return -estimate.median if self.metric.better == "higher" else estimate.median

    def _figure(self, result: Result) -> str:
        return format_result(result, self.metric)[0]

    def _named(self, result: Result, other: Result | None = None) -> str:
        return described(self.experiment, result, other)

    def _said(self, figure: str, text: str, tip: str = "", interval: str = "") -> Headline:
        topic = self.experiment.title or self.experiment.name
        topic += "" if self.metric.is_speed else f" · {self.metric.label}"
        if self.subject.columns[1:] or self.ranked[0].environment:
            topic += f" · on {self.ranked[0].target}"
        anchor = experiment_anchor(self.experiment.name)
        return Headline(figure, sentence(text), anchor, topic, tip, interval)

    def headline(self) -> Headline:
        """Bytes that reach the reader come first: few programs can use the other kind."""
        if self.ranked[0].mode.emulated:
            return self._said("emulated", "it ran, but its timings get no verdict")
        usable = [r for r in self.ranked if group_of(r) != "discarded"] or self.ranked
        found, top = self._among(usable), self.ranked[0]
        if group_of(top) != "discarded":
            return found
        more = " The reader throws these bytes away unread."
        if top is not usable[0]:
            more = f" A reader that throws the bytes away unread reached {self._figure(top)}."
        return replace(found, sentence=found.sentence + more)

    def _among(self, ranked: list[Result]) -> Headline:
        best, worst = ranked[0], ranked[-1]
        compared = [c for result in ranked if (c := self.subject.against(result, "baseline"))]
        if best is worst and not compared:
            text = f"that is the median for {self._named(best)}"
            return self._said(self._figure(best), text, advice(self.experiment, best))
        if not compared or (len(ranked) > 2 and self._is_about_x(compared)):
            return self._range(best, worst)
        wins = [c for c in compared if c.verdict == "faster"]
        losses = [c for c in compared if c.verdict == "slower"]
        unsure = [c for c in compared if c.verdict == "inconclusive"]
        if wins or losses:
            return self._decided(wins[0] if wins else losses[-1], len(compared), unsure)
        if unsure:
            return self._open(unsure[0])
        names = listed([self._named(c.candidate, c.baseline) for c in compared], most=3)
        margin, base = format_percent(compared[0].rule.margin), self._named(compared[0].baseline)
        text = f"at {self._figure(compared[0].baseline)}, {base} came within {margin} of {names}"
        return self._said("no difference", text, "Choose on other grounds.")

    def _is_about_x(self, compared: list[Comparison]) -> bool:
        """Whether the comparisons run along `x`, which is otherwise only their condition."""
        x = self.experiment.x
        varied = any(c.candidate.params.get(x) != c.baseline.params.get(x) for c in compared)
        return varied or x in self.experiment.advice

    def _range(self, best: Result, worst: Result) -> Headline:
        """The best and the worst are picked after the fact, so their ratio gets no interval."""
        text = (
            f"the best is {self._figure(best)}, for {self._named(best)}. "
            f"The worst is {self._figure(worst)}, for {self._named(worst)}"
        )
        found, ends = compare(best, worst, metric=self.metric), [*map(self._cost, (best, worst))]
        if found and found.doubts:
            return self._doubted(found, text)
        if found and found.verdict == "same":
            return self._said("no difference", text, "Choose on other grounds.")
        if found and found.verdict == "faster" and why_no_ratio(found):
            return self._said("no ratio", text, advice(self.experiment, best))
        if not (found and found.verdict == "faster" and all(ends)):
            return self._said("no verdict", f"{text}. The gap may be noise", _WAIT)
        figure = f"{format_number(max(ends[0] / ends[1], ends[1] / ends[0]))}x apart"
        tip = advice(self.experiment, best) or "Look up your own case in the chart."
        return self._said(figure, text, self._or_time_it(tip), "best and worst")

    def _decided(self, found: Comparison, compared: int, unsure: list[Comparison]) -> Headline:
        ours, theirs, won = found.candidate, found.baseline, found.verdict == "faster"
        name, other = self._named(ours, theirs), self._named(theirs, ours)
        winner = ours if won else theirs
        why = ""
        if won:
            text = f"at {self._figure(ours)}, {name} beat {other}"
        elif compared > 1:
            text = (
                f"nothing {'clearly ' if unsure else ''}beat {other}. Against its "
                f"{self._figure(theirs)}, {name} gave {self._figure(ours)}"
            )
            why = why_not_the_quotient(found)
        else:
            text = f"at {self._figure(ours)}, {name} lost to {other}"
        text += self._conditions(found)
        if beyond := how_far(found):
            text += f" ({beyond})"
        # The lab's own cells include unsafe ones, which are there to show a ceiling.
        tip = "Read its conditions before you adopt it." if won else "No change is called for."
        if self.experiment.source:
            tip = f"Prefer “{winner.name}”."
        tip = advice(self.experiment, winner) or tip
        hopeful = [
            c
            for c in unsure
            if not c.doubts and (not c.ratio.high or c.ratio.high > 1 + c.rule.margin)
        ]
        if hopeful and not won:
            tip = f"Measure for longer: {counted(len(hopeful), 'other')} may yet prove better."
        kind, tip = "spread" if found.metric.counted else "95% CI", self._or_time_it(tip)
        if not (ratio := ratio_of(found)):
            return self._said(verdict_of(found), text, tip)
        figure = f"{ratio.figure} {verdict_of(found)}"
        said = self._said(figure, text, tip, f"{kind} {ratio.interval}")
        return replace(said, sentence=said.sentence + why)

    def _or_time_it(self, tip: str) -> str:
        return _TIME_IT if self.metric.counted or self.metric == INSTRUCTIONS else tip

    def _conditions(self, found: Comparison) -> str:
        shared = conditions(self.experiment, found.candidate, found.baseline, self.ranked)
        return f" (both: {shared})" if shared else ""

    def _open(self, found: Comparison) -> Headline:
        ours, theirs = found.candidate, found.baseline
        text = (
            f"the medians are {self._figure(ours)} for {self._named(ours, theirs)} and "
            f"{self._figure(theirs)} for {self._named(theirs, ours)}{self._conditions(found)}"
        )
        if found.doubts:
            return self._doubted(found, text)
        text += f". {'It is open' if found.note else 'So far'}: {how_far(found)}"
        return self._said("no verdict", text, _WAIT)

    def _doubted(self, found: Comparison, text: str) -> Headline:
        reasons = ", and ".join(doubt.sentence for doubt in found.doubts)
        remedies = " ".join(sentence(doubt.remedy) for doubt in found.doubts)
        return self._said("no verdict", f"{text}. But {reasons}", remedies, verdict_of(found))


def _cliffs(subject: Subject) -> Iterator[Headline]:
    if not (found := subject.cliffs) or not (found.screened or found.cliffs):
        return
    topic = "Sizes and alignments at which a copy is suddenly slow"
    if not found.cliffs:
        text = f"None was confirmed in {listed(found.screened, 9)}."
        yield Headline("no cliff", text, "cliffs", topic, "There is nothing to work around.")
        return
    worst = max(found.cliffs, key=lambda cliff: cliff.slowdown)
    text = (
        f"The worst of {len(found.cliffs)} such cliffs"
        if found.cliffs[1:]
        else "The only such cliff"
    )
    text += f" is in {worst.operation}, at {worst.where}."
    tip = sentence(worst.workaround.action) if worst.workaround else "Nothing that was tried helps."
    figure, interval = slowdown_of(worst)
    yield Headline(f"{figure} slower", text, "cliffs", topic, tip, f"95% CI {interval}")


def _profile(subject: Subject) -> Iterator[Headline]:
    """Why the first cell that was profiled costs what it does."""
    profiles = ((e, p) for e in subject.experiments for p in subject.profiles.select(e.name))
    for experiment, profile in [*profiles][:1]:
        shares = [
            (part, name) for name, part in profile.stacks.categories.items() if name != "other"
        ]
        if largest := [entry for entry in sorted(shares, reverse=True)[:4] if entry[0] >= 0.05]:
            parts = listed([f"{share:.0%} “{name}”" for share, name in largest])
            name = experiment.labels.get(profile.cell, f"“{profile.cell}” in {experiment.name}")
            whose = f"the {profile.role} of {name}" if profile.role else name
            text = f"For {whose}: {parts}."
            cost = "instructions go" if COUNTED in subject.modes else "CPU time goes"
            anchor, topic = profile_anchor(experiment.name, profile.cell), f"Where the {cost}"
            if subject.columns[1:]:
                topic += f" · on {profile.target}"
            figure, tip = f"{largest[0][0]:.0%}", "Its flamegraph names the functions."
            yield Headline(figure, text, anchor, topic, tip, largest[0][1])


def _failures(subject: Subject) -> Iterator[Headline]:
    failed = [sample for sample in subject.run.samples if sample.status in ("failed", "timeout")]
    if cells := {(sample.experiment, sample.cell) for sample in failed}:
        where = f" in {failed[0].target}" if subject.run.plan.environments else ""
        example = f"{failed[0].experiment} {failed[0].cell}{where}: {failed[0].reason}"
        text = f"{counted(len(cells), 'command')} failed or timed out. The first was {example}"
        yield Headline(f"{len(cells):,} failed", text, "problems")
