"""Puts a report's sections in order, under its heading."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from bytelab_analysis.report.document import Document, Section, Text, counted, listed
from bytelab_analysis.report.sections.claims import claims_section
from bytelab_analysis.report.sections.cliffs import cliffs_section
from bytelab_analysis.report.sections.experiments import family_sections
from bytelab_analysis.report.sections.findings import findings_section
from bytelab_analysis.report.sections.machine import machine_section, noise_section
from bytelab_analysis.report.sections.problems import problems_section
from bytelab_analysis.report.sections.profiles import profiles_section
from bytelab_analysis.report.subjects import Subject, load_subjects, prefixed
from bytelab_analysis.rundir import Run
from bytelab_analysis.stats import MARGIN, MIN_ROUNDS

_METHOD = (
    "A round runs every cell once, as a fresh process, in shuffled order. A figure is the median "
    "of the rounds, and the range beside it is its exact 95% interval. No outlier is dropped.",
    "A ratio is of speeds, so above 1x is faster, also where times are shown. Within a run it is "
    f"taken round by round. It is faster or slower when its whole interval clears {MARGIN:.0%}, "
    "same when the interval lies inside that margin, and otherwise inconclusive.",
    "Every measured size and speed is binary: a GiB is 1,073,741,824 bytes.",
)


def build_document(
    runs: Sequence[Run], notices: Sequence[str] = (), out: Path | None = None
) -> Document:
    """Flamegraphs are drawn into `out`, and left out without it."""
    subjects = load_subjects(runs)
    own = any(run.plan.trials for run in runs)  # as opposed to imported
    method = [Text(text, "note") for text in _METHOD if own]
    sections = [
        findings_section(subjects),
        machine_section(subjects),
        noise_section(subjects),
        claims_section(subjects),
        cliffs_section(subjects),
        *family_sections(subjects),
        profiles_section(subjects, out),
        problems_section(subjects),
        Section("method", "How to read this", method),
    ]
    title = f"How fast {'these runs' if len(runs) > 1 else 'this machine'} moved bytes"
    return Document(
        title if own else "Imported results",
        [prefixed(subject.label, _subtitle(subject)) for subject in subjects],
        [*notices, *(prefixed(s.label, text) for s in subjects for text in _warnings(s))],
        [section for section in sections if section.blocks],
    )


def _subtitle(subject: Subject) -> str:
    facts, plan = subject.columns[0].facts, subject.run.plan
    kernels = [
        str(c.facts["kernel.release"]) for c in subject.columns if "kernel.release" in c.facts
    ]
    revision = str(facts.get("source.revision") or "")[:10]
    parts = [
        str(facts.get("cpu.model") or ""),
        f"Linux {listed([*dict.fromkeys(kernels)])}" if kernels else "",
        str(facts.get("started") or "").replace("T", " ").replace("Z", " UTC"),
        counted(plan.rounds, "round") if plan.trials else "imported",
        revision and f"revision {revision}{' with changes' if facts.get('source.dirty') else ''}",
    ]
    return " · ".join(part for part in parts if part and part != subject.label)


def _warnings(subject: Subject) -> Iterator[str]:
    run = subject.run
    if run.partial:
        done = run.finished_trials
        count = sum(trial.id in done for trial in run.plan.trials)
        yield (
            f"This run is partial: {count:,} of {counted(len(run.plan.trials), 'planned trial')} "
            "finished. To go on, use: bytelab resume"
        )
    if emulated := sorted({sample.target for sample in run.samples if sample.accel == "tcg"}):
        yield (
            f"Emulated: {listed(emulated)}. Such timings show that the workloads run; "
            "they say nothing about real hardware and get no verdict."
        )
    if run.plan.trials and run.plan.rounds < MIN_ROUNDS:
        yield f"Under {MIN_ROUNDS} rounds there is no 95% interval, and so no verdict."
