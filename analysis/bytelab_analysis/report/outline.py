"""Puts a report's sections in order, under its heading."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from bytelab_analysis.document.blocks import Document, Section
from bytelab_analysis.modes import COUNTED
from bytelab_analysis.report.sections.between import between_section, program_warnings
from bytelab_analysis.report.sections.causes import causes_section
from bytelab_analysis.report.sections.claims import claims_section
from bytelab_analysis.report.sections.cliffs import cliffs_section
from bytelab_analysis.report.sections.counts import counts_section
from bytelab_analysis.report.sections.environments import environments_section
from bytelab_analysis.report.sections.experiments import family_sections
from bytelab_analysis.report.sections.findings import findings_section
from bytelab_analysis.report.sections.glossary import TERMS, glossary_section, with_definitions
from bytelab_analysis.report.sections.languages import languages_section
from bytelab_analysis.report.sections.machine import machine_section
from bytelab_analysis.report.sections.patch import patch_section
from bytelab_analysis.report.sections.problems import problems_section
from bytelab_analysis.report.sections.profiles import profiles_section
from bytelab_analysis.report.sections.revisions import revisions_section
from bytelab_analysis.report.sections.transports import transports_section
from bytelab_analysis.report.sections.trust import method_section, noise_section, trust_section
from bytelab_analysis.report.subjects import Subject, cpu_name, load_subjects, machines
from bytelab_analysis.rundir import Run
from bytelab_analysis.wording.words import counted, listed, prefixed

_TITLES = {
    "measure": "How these commands compare",
    "gate": "Did this change make anything worse?",
    "bisect": "Which commit made the difference?",
    "import": "Imported results",
}


def build_document(
    runs: Sequence[Run], notices: Sequence[str] = (), out: Path | None = None
) -> Document:
    """Flamegraphs are drawn into `out`, and left out without it."""
    subjects = load_subjects(runs)
    trust, between = trust_section(subjects), between_section(subjects)
    findings, counts = findings_section(subjects), counts_section(subjects)
    is_between_kernels = len(subjects[0].columns) > 1  # the findings are of the first kernel alone
    body = [
        revisions_section(subjects),
        *([between, trust] if len(runs) > 1 else [trust, between]),
        environments_section(subjects),
        patch_section(subjects),
        *([counts, findings] if is_between_kernels else [findings, counts]),
        causes_section(subjects),
        languages_section(subjects),
        claims_section(subjects),
        cliffs_section(subjects),
        *family_sections(subjects),
        profiles_section(subjects, out),
        problems_section(subjects),
        machine_section(subjects),
        noise_section(subjects),
        method_section(subjects),
    ]
    body.append(transports_section(subjects))
    undefined = dict(TERMS)
    sections: list[Section] = [with_definitions(section, undefined) for section in body]
    sections.insert(-1, glossary_section(body))
    warnings = [prefixed(s.label, text) for s in subjects for text in _warnings(s)]
    return Document(
        _title(subjects),
        [prefixed(subject.label, _subtitle(subject)) for subject in subjects],
        [*notices, *warnings, *program_warnings(subjects)],
        [section for section in sections if section.blocks],
    )


def _title(subjects: Sequence[Subject]) -> str:
    if len(subjects) > 1:
        return f"{len(subjects)} runs, side by side"
    if subjects[0].run.plan.environments[1:] and not subjects[0].by_kernel[1:]:
        return "Does the environment matter here?"
    usual = "How fast this machine moves bytes"
    if subjects[0].modes == {COUNTED}:
        usual = "How many instructions it takes to move bytes"
    return _TITLES.get(subjects[0].run.plan.kind, usual)


def _subtitle(subject: Subject) -> str:
    facts = machines([subject])[0].facts
    kernels = {str(c.facts.get("kernel.release") or "") for c in subject.columns} - {""}
    rounds = sorted({len(r.samples) for r in subject.summary.results if r.ok})
    times = " to ".join(f"{count:,}" for count in dict.fromkeys(rounds[:1] + rounds[-1:]))
    revision = str(facts.get("source.revision") or "")[:10]
    parts = [
        cpu_name(facts.get("cpu.model")),
        counted(facts["cpu.topology.cpus"], "CPU") if "cpu.topology.cpus" in facts else "",
        f"Linux {listed(sorted(kernels))}" if kernels else "",
        str(facts.get("started") or "").replace("T", " ").replace("Z", " UTC"),
        f"each measured {'once' if rounds == [1] else f'{times} times'}" if rounds else "",
        revision and f"bytelab {revision}{' with changes' if facts.get('source.dirty') else ''}",
    ]
    if not subject.run.plan.trials:
        parts[-2] = "imported"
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
    if emulated := sorted({sample.target for sample in run.samples if sample.mode.emulated}):
        yield (
            f"Emulated: {listed(emulated)}. Such timings show that the workloads run; "
            "they say nothing about real hardware and get no verdict."
        )
    results = [result for result in subject.summary.results if result.ok]
    if run.plan.trials and results and all(len(r.ok) < r.rule.fewest for r in results):
        yield f"No comparison has a verdict: {results[0].rule.too_few}."
