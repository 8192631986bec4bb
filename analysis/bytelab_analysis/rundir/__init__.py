"""Reads and writes run directories (docs/formats.md)."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec

from bytelab_analysis.errors import InputError, cannot_create
from bytelab_analysis.files.atomic import replacing
from bytelab_analysis.model import FORMAT, Manifest, Plan, Sample
from bytelab_analysis.results.metrics import METRICS, find_metric
from bytelab_analysis.rundir.upgrade import upgrade

MANIFEST = "manifest.json"
PLAN = "plan.json"
SAMPLES = "samples.jsonl"
COMPRESSED = ".tar.xz"  # ends the name of a run that is kept as an archive

T = TypeVar("T")
_SAMPLE_DEFAULTS = {
    f.name: f.default if f.default_factory is MISSING else f.default_factory()
    for f in fields(Sample)
}


@dataclass(frozen=True)
class Run:
    path: Path
    manifest: Manifest
    plan: Plan
    samples: list[Sample]

    @property
    def name(self) -> str:
        return os.fsencode(self.path.resolve().name).decode(errors="replace")

    @property
    def finished_trials(self) -> set[str]:
        return {sample.trial for sample in self.samples}

    @property
    def partial(self) -> bool:
        """A run is partial if it was interrupted, or is still going."""
        done = self.finished_trials
        return "finished" not in self.manifest or any(t.id not in done for t in self.plan.trials)

    @property
    def failed(self) -> bool:
        return any(sample.status in ("failed", "timeout") for sample in self.samples)


def read_json(path: Path, schema: type[T]) -> T:
    try:
        return msgspec.json.decode(path.read_bytes(), type=schema)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (msgspec.MsgspecError, RecursionError, UnicodeError) as error:
        raise InputError(f"{path}: damaged: {error}") from error


def write_json(path: Path, value: Any, indent: int = 1) -> None:
    with replacing(path) as draft:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(value), indent=indent) + b"\n")


def write_plan(path: Path, plan: Plan) -> None:
    write_json(path / PLAN, plan, indent=-1)


def require_unused(path: Path) -> None:
    """An existing run, or any other content, is never overwritten."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        hint = ", or finish it with `bytelab resume`" if (path / MANIFEST).exists() else ""
        raise InputError(f"{path} exists already; choose another --out{hint}")


def create_run(path: Path, manifest: Manifest, plan: Plan) -> None:
    require_unused(path)
    try:
        path.mkdir(parents=True, exist_ok=True)
        (path / SAMPLES).touch(exist_ok=False)
    except OSError as error:
        raise cannot_create(path, error) from error
    write_plan(path, plan)
    write_json(path / MANIFEST, {"format": FORMAT, **manifest})


def runs_in(folder: Path) -> list[Path]:
    """Lists the run directories in `folder`, and the compressed runs that are not unpacked too."""
    runs = {path.name.removesuffix(COMPRESSED): path for path in folder.glob(f"*{COMPRESSED}")}
    runs |= {path.parent.name: path.parent for path in folder.glob(f"*/{MANIFEST}")}
    return sorted(runs.values())


def load_run(path: Path) -> Run:
    if path.is_file():
        raise InputError(f"{path} is not a run directory; if it is an archive, unpack it first")
    if not (path / MANIFEST).is_file():
        inner = runs_in(path)
        hint = f"; name the runs in it, such as {inner[-1]}" if inner else ""
        raise InputError(f"{path} is not a run directory: it has no {MANIFEST}{hint}")
    recorded = read_json(path / MANIFEST, dict[str, Any])
    version = recorded.get("format")
    if isinstance(version, int) and version > FORMAT:
        raise InputError(
            f"{path} has run format {version}, and this bytelab reads up to {FORMAT}; upgrade it"
        )
    if version not in range(1, FORMAT + 1):
        raise InputError(f"{path / MANIFEST}: damaged: no format version")
    read_json(path / MANIFEST, Manifest)  # checks the types, but drops keys that it does not know
    manifest = cast(Manifest, recorded)
    samples = [sample for trial, _ in _whole_trials(path / SAMPLES) for sample in trial]
    plan = read_json(path / PLAN, Plan)
    if fault := _plan_fault(plan):
        raise InputError(f"{path / PLAN}: damaged: {fault}")
    upgrade(path, manifest, plan, samples)
    return Run(path, manifest, plan, samples)


def _plan_fault(plan: Plan) -> str:
    if not plan.targets:
        return "it has no targets"
    if not (0 <= plan.margin <= 10 and 0 <= plan.budget_s < math.inf):
        return "an impossible margin or budget"
    named = {name for each in plan.experiments for name in (each.metric, *each.also)}
    named = {name for name in named | {plan.metric or "time"} if name not in METRICS}
    unknown = sorted(n for n in named if not (m := find_metric(n)) or m.name in METRICS)
    return f"no metric is called {unknown[0]!r}" if unknown else ""


def _is_possible(sample: Sample) -> bool:
    amounts = (sample.bytes, sample.ns, sample.ops, sample.cost_ns, *sample.metrics.values())
    in_range = min(amounts) >= 0 and max(amounts) < 1 << 63
    if sample.scale and not (sample.scale.unit.isprintable() and sample.scale.step >= 0):
        return False
    return in_range and sample.of > 0 and (sample.ns > 0 or sample.status != "ok")


def _whole_trials(path: Path) -> Iterator[tuple[list[Sample], int]]:
    """Each trial's samples, and the offset at which they end. A torn last trial is left out.

    A line that is repeated counts once: counted twice, it would narrow every interval.
    """
    if not path.is_file():
        raise InputError(f"{path} is missing")
    decoder = msgspec.json.Decoder(Sample)
    trial: list[Sample] = []
    seen: dict[tuple[object, ...], int] = {}  # for each sample, the hash of its line
    offset = 0
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if not line.endswith(b"\n"):
                return
            offset += len(line)
            if line.isspace():
                continue
            try:
                sample = decoder.decode(line)
            except (msgspec.MsgspecError, UnicodeError) as error:
                raise InputError(f"{path}: line {number} is damaged: {error}") from error
            if not _is_possible(sample):
                raise InputError(f"{path}: line {number} is damaged: an impossible measurement")
            s, content = sample, hash(line.strip())
            key = (s.experiment, s.cell, s.target, s.accel, s.control, s.screen, s.round)
            if key in seen:
                if seen[key] == content:
                    continue
                raise InputError(
                    f"{path}: line {number} is damaged: a second, different sample of round "
                    f"{s.round} of {s.experiment} {s.cell!r}; two runs cannot be joined into one"
                )
            seen[key] = content
            trial.append(sample)
            if len(trial) >= sample.of:
                yield trial, offset
                trial = []


class SampleLog:
    """Appends each trial's samples with one write, after cutting off a torn last trial."""

    def __init__(self, run: Path) -> None:
        whole = max((end for _, end in _whole_trials(run / SAMPLES)), default=0)
        self._path = run / SAMPLES
        self._fd = os.open(run / SAMPLES, os.O_WRONLY | os.O_APPEND)
        os.ftruncate(self._fd, whole)

    def append(self, samples: Sequence[Sample]) -> None:
        rows = [
            {k: v for k, v in vars(sample).items() if v != _SAMPLE_DEFAULTS[k]}
            for sample in samples
        ]
        data = msgspec.json.Encoder().encode_lines(rows)
        try:
            while data:
                data = data[os.write(self._fd, data) :]
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._path)) from None

    def close(self) -> None:
        os.close(self._fd)
