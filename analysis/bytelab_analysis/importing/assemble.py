"""Builds the run: hyperfine's runs and scores become samples, and stacks become profiles."""

from collections.abc import Callable, Container, Sequence
from itertools import count
from pathlib import Path

from bytelab_analysis.errors import InputError
from bytelab_analysis.files.atomic import TemporaryFolder, drafting, plain_folder
from bytelab_analysis.files.text import printable
from bytelab_analysis.harnesses.hyperfine import HyperfineResult, HyperfineRun, parse_hyperfine
from bytelab_analysis.harnesses.reading import Reading
from bytelab_analysis.importing.scores import score_samples
from bytelab_analysis.importing.sources import open_source
from bytelab_analysis.importing.stacks import Folded, fold_folded, fold_script
from bytelab_analysis.model import (
    ALLOCATED_BYTES,
    ALLOCATIONS,
    FORMAT,
    NATIVE,
    Experiment,
    Manifest,
    Params,
    Plan,
    Sample,
    digest,
)
from bytelab_analysis.perf.layout import (
    FOLDER,
    CellProfile,
    Recording,
    file_stem,
    write_lines,
    write_profile,
)
from bytelab_analysis.perf.tool import PerfError
from bytelab_analysis.rundir import (
    MANIFEST,
    SAMPLES,
    SampleLog,
    require_unused,
    write_json,
    write_plan,
)

MAX_COMMANDS = 10_000  # in one file
MAX_RUNS = 500_000  # in one import

_PROFILES = Experiment(
    "import-profiles",
    "import",
    "Imported profiles",
    "Stacks that were recorded elsewhere, one profile for each file and event.",
    chain=True,
)
_UNPAIRED = (
    "hyperfine ran each command's runs one after another, so these comparisons are unpaired: "
    "whatever drifted from one command to the next looks like a difference."
)


def import_files(
    files: Sequence[Path],
    out: Path,
    manifest: Manifest,
    search_path: str,
    hide: Callable[[str], str],
    temporary: TemporaryFolder = plain_folder,
) -> list[str]:
    """Creates `out` whole or not at all, and returns warnings. `hide` takes out private text."""
    require_unused(out)
    out = out.resolve()
    with drafting(out, out.parent, temporary) as folder:
        draft = _Draft(folder / "run", hide)
        for file in files:
            try:
                draft.add(file, search_path)
            except ValueError as error:
                raise InputError(f"{file}: {error}") from error
            except PerfError as error:
                remedy = "run `perf script` where it was recorded, and import that"
                raise InputError(f"{file}: perf cannot read it: {error}; {remedy}") from error
        draft.finish(manifest)
        draft.path.rename(out)
    return draft.warnings


def _unused(name: str, taken: Container[str], pattern: str = "{} ({})") -> str:
    candidates = (pattern.format(name, n) if n > 1 else name for n in count(1))
    return next(candidate for candidate in candidates if candidate not in taken)


class _Draft:
    def __init__(self, path: Path, hide: Callable[[str], str]) -> None:
        path.mkdir()
        self.path = path
        self.warnings: list[str] = []
        self._hide = hide
        self._experiments: dict[str, Experiment] = {}
        self._samples: list[Sample] = []
        self._profiled: list[str] = []
        self._files: list[dict[str, str]] = []

    def add(self, file: Path, search_path: str) -> None:
        name = self._text(file.name)
        with open_source(file, search_path, self._hide) as source:
            if source.scores:
                for harness, benchmarks in source.scores.items():
                    self._add_scores(name, harness, benchmarks)
            elif source.format == "hyperfine":
                self._add_timings(name, parse_hyperfine("".join(source.text)))
            elif source.format == "folded":
                self._add_stacks(name, fold_folded(source.text))
            else:
                self._add_stacks(name, fold_script(source.text, source.format == "perf.data"))
        self._files.append({"file": name, "format": ", ".join(source.scores) or source.format})

    def finish(self, manifest: Manifest) -> None:
        (self.path / SAMPLES).touch()
        log = SampleLog(self.path)
        log.append(self._samples)
        log.close()
        rounds = max((sample.round + 1 for sample in self._samples), default=0)
        write_plan(
            self.path, Plan(0, rounds, list(self._experiments.values()), [], [], kind="import")
        )
        write_json(self.path / MANIFEST, {"format": FORMAT, **manifest, "imported": self._files})

    def _text(self, text: str) -> str:
        return printable(self._hide(text))

    def _require_room(self, runs: int) -> None:
        if len(self._samples) + runs > MAX_RUNS:
            raise ValueError(f"over the limit of {MAX_RUNS:,} runs in one import")

    def _add_scores(self, file: str, harness: str, benchmarks: dict[str, list[Reading]]) -> None:
        """The experiment has no baseline: different benchmarks do different work."""
        self._require_room(sum(map(len, benchmarks.values())))
        name = _unused(f"import-{harness}", self._experiments, "{}-{}")
        for benchmark, readings in benchmarks.items():
            self._samples += score_samples(name, benchmark, readings)
        also = [ALLOCATED_BYTES, ALLOCATIONS]
        self._experiments[name] = Experiment(
            name, "import", file, metric="time", paired=False, also=also
        )

    def _add_timings(self, file: str, results: list[HyperfineResult]) -> None:
        """Experiments are named by their order, so that `compare` can match two imports."""
        if not 0 < len(results) <= MAX_COMMANDS:
            raise ValueError(f"it has {len(results):,} commands; 1 to {MAX_COMMANDS:,} can be read")
        self._require_room(sum(len(result.runs) for result in results))
        experiment = _unused("import-hyperfine", self._experiments, "{}-{}")
        cells: set[str] = set()
        baseline: Params = {}
        for result in results:
            cell = _unused(self._text(result.command), cells)
            cells.add(cell)
            params: Params = {self._text(k): self._text(v) for k, v in result.parameters.items()}
            params = {"name": cell} | params | {"name": cell}
            samples = [_sample(experiment, params, n, run) for n, run in enumerate(result.runs)]
            if not baseline and any(sample.status == "ok" for sample in samples):
                baseline = params
            self._samples += samples
            if any(run.ns == 0 for run in result.runs):
                self.warnings.append(f"{file}: `{cell}` has times of 0, kept as 1 ns; use -N")
        self._experiments[experiment] = Experiment(
            experiment, "import", file, _UNPAIRED, baseline, metric="time", paired=False
        )

    def _add_stacks(self, file: str, folded: Folded) -> None:
        self._experiments[_PROFILES.name] = _PROFILES
        for event, samples in folded.samples.items():
            named = f"{file}, {self._text(event)}" if len(folded.samples) > 1 else file
            cell = _unused(named, self._profiled)
            self._profiled.append(cell)
            stacks = self.path / FOLDER / f"{file_stem(_PROFILES.name, cell, NATIVE)}.0.folded"
            write_lines(stacks, map(self._hide, folded.lines(event)))
            recordings = [Recording(0, file, stacks.name, self._text(event), samples, folded.lost)]
            profile = CellProfile(_PROFILES.name, cell, NATIVE, {"name": cell}, recordings)
            write_profile(self.path / FOLDER, profile)
        if folded.scale > 1:
            self.warnings.append(
                f"{file}: its weights have fractions, so all are multiplied by {folded.scale:,}"
            )
        if folded.ignored:
            self.warnings.append(f"{file}: lines that are no part of a sample: {folded.ignored:,}")


def _sample(experiment: str, params: Params, number: int, run: HyperfineRun) -> Sample:
    cell = str(params["name"])
    sample = Sample(digest(experiment, cell, number), experiment, cell, number, "ok", params=params)
    if run.exit_code == 0:
        sample.ns = max(run.ns, 1)
    else:
        sample.status = "failed"
        killed = run.exit_code is None
        sample.reason = "killed by a signal" if killed else f"exited with status {run.exit_code}"
    return sample
