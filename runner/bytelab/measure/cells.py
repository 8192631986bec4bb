"""Makes the cells of one experiment from command lines."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from bytelab.experiments.expand import Definition
from bytelab.experiments.schema import PatternSpec
from bytelab.experiments.scoring import scored_metrics, scoring_of
from bytelab.measure import shells
from bytelab.measure.parameters import Axes, combinations, substitute
from bytelab.privacy.tokens import literal
from bytelab_analysis.errors import InputError
from bytelab_analysis.files.text import printable
from bytelab_analysis.model import (
    BENCHMARK,
    SCORED_TIMEOUT_S,
    Better,
    Cell,
    Delivery,
    Experiment,
    Params,
    Pipeline,
    Scoring,
    Timer,
    Value,
    cell_name,
)
from bytelab_analysis.units import size_or_none

EXPERIMENT = "measure"
MAX_COMMANDS = 100
_ALSO = ["user_ns", "system_ns", "peak_rss_bytes"]


@dataclass(frozen=True)
class MeasureSettings:
    """The options of `bytelab measure` that shape its cells."""

    into: str | None = None  # the lab's reader that takes each command's stdout
    bytes: int = 0
    placement: str | None = None
    timeout_s: float | None = None
    profile: bool = False
    # Each of these four is given once for all, once for each command, or once for each cell.
    names: Sequence[str] = ()
    setup: Sequence[str] = ()
    prepare: Sequence[str] = ()
    cleanup: Sequence[str] = ()
    warmup: int = 1
    cold: Sequence[str] = ()
    stdin: str | None = None
    stdout: Literal["null", "pipe"] = "null"
    ignore_failure: bool = False
    shell: str | None = None
    axes: Axes = field(default_factory=dict)
    score: str | None = None  # a format, or a pattern with the two settings below
    unit: str | None = None
    better: Better | None = None


@dataclass(frozen=True)
class _Variant:
    """One command with one combination of the parameters."""

    position: int  # among all variants
    command: int
    values: dict[str, str]


def define(commands: Sequence[str], settings: MeasureSettings) -> Definition:
    _require_sense(commands, settings)
    score = _scoring(settings)
    pairs = [(n, values) for values in combinations(settings.axes) for n in range(len(commands))]
    variants = [_Variant(position, *pair) for position, pair in enumerate(pairs)]

    def each(option: str, given: Sequence[str]) -> list[str]:
        if len(given) not in (0, 1, len(commands), len(variants)):
            raise InputError(
                f"give {option} once, or once for each of the {len(commands)} commands"
            )
        # The command changes fastest, so the remainder finds a variant's text in each case.
        return [
            substitute(given[v.position % len(given)], v.values) if given else "" for v in variants
        ]

    def untimed(option: str, given: Sequence[str]) -> list[Pipeline]:
        texts = each(option, given)
        pipelines = {text: shells.untimed(text, settings.shell) for text in set(texts)}
        return [_literal(pipelines[text]) for text in texts]

    built = bool(settings.setup or settings.prepare)
    timed = shells.timed(each("", commands), settings.shell, bool(settings.into), built)
    setups, prepares = untimed("--setup", settings.setup), untimed("--prepare", settings.prepare)
    cleanups = untimed("--cleanup", settings.cleanup)
    labels = [*settings.names, *commands[len(settings.names) :]]
    names = _names(each("-n", labels), variants)
    by_command = _numbered(labels if len(labels) == len(commands) else commands)
    command_key = "command" if "name" in settings.axes else "name"
    reader, timer, delivery = _reader(settings)

    def cell(variant: _Variant) -> Cell:
        at = variant.position
        params: Params = {key: _value(text) for key, text in variant.values.items()}
        if len(commands) > 1 or not params:
            params = {command_key: by_command[variant.command]} | params
        return Cell(
            experiment=EXPERIMENT,
            name=names[at],
            params=params,
            command=_literal(timed[at]) + reader,
            timer=timer,
            prepare=setups[at],
            before_each=prepares[at],
            cleanup=cleanups[at],
            cwd=literal(os.getcwd()),
            placement=settings.placement or "free",
            bytes=settings.bytes,
            timeout_s=settings.timeout_s or (SCORED_TIMEOUT_S if score else Cell.timeout_s),
            profile=settings.profile,
            delivery=delivery,
            warmup=settings.warmup,
            cold=[_file("--cold", path, variant, built) for path in settings.cold],
            stdin=_file("--input", settings.stdin, variant, built) if settings.stdin else "",
            stdout=settings.stdout,
            ignore_failure=settings.ignore_failure,
            score=score,
        )

    baseline: Params = {command_key: by_command[0]} if len(commands) > 1 else {}
    experiment = _experiment(settings, baseline, len(variants))
    if score:
        experiment = replace(experiment, also=scored_metrics([score]))
    return Definition(experiment, [(cell(variant), "default") for variant in variants])


def _require_sense(commands: Sequence[str], settings: MeasureSettings) -> None:
    if len(commands) > MAX_COMMANDS:
        raise InputError(f"{len(commands):,} commands are over the limit of {MAX_COMMANDS}")
    if settings.into == "pv" and not settings.bytes:
        raise InputError("--into pv needs --bytes, the amount after which pv stops")
    if settings.into and settings.stdout == "pipe":
        raise InputError("--into already reads the output from a pipe; leave --output out")
    if settings.score is not None and (settings.into or settings.bytes):
        raise InputError("--score takes its figures from the output; leave --into and --bytes out")
    if settings.score is not None and BENCHMARK in settings.axes:
        raise InputError(f"--score sets the parameter '{BENCHMARK}'; give yours another name")


def _scoring(settings: MeasureSettings) -> Scoring | None:
    """A pattern has a group, and so a parenthesis, which no format's name has."""
    score = settings.score
    if (settings.unit or settings.better) and "(" not in (score or ""):
        raise InputError(r"--unit and --better describe a pattern, as in --score 'took ([\d.]+)'")
    if score is None:
        return None
    try:
        if "(" in score:
            return scoring_of(PatternSpec(score, settings.unit or "", settings.better))
        return scoring_of(score)
    except ValueError as error:
        usage = "a pattern has its figure in a group, and takes --unit and --better"
        raise InputError(f"--score: {printable(str(error))} ({usage})") from error


def _experiment(settings: MeasureSettings, baseline: Params, count: int) -> Experiment:
    numeric = [key for key, values in settings.axes.items() if all(map(_is_number, values))]
    return Experiment(
        name=EXPERIMENT,
        family=EXPERIMENT,
        title="Commands compared" if count > 1 else "One command",
        baseline=baseline,
        x=numeric[-1] if numeric else "",
        metric="throughput" if settings.bytes or settings.into else "time",
        headline=True,
        source="the command line",
        also=["first_byte_ns", *_ALSO] if settings.into in ("read", "splice") else [*_ALSO],
    )


def _literal(pipeline: Pipeline) -> Pipeline:
    return [[literal(word) for word in words] for words in pipeline]


def _file(option: str, template: str, variant: _Variant, built: bool) -> str:
    path = substitute(template, variant.values)
    if not os.path.exists(path) and not built:
        raise InputError(f"{option}: {printable(path)} does not exist")
    if option == "--input" and os.path.exists(path) and not _can_be_read_again(path):
        raise InputError(
            f"--input: {printable(path)} cannot be read afresh by each run; use a file"
        )
    return literal(path)


def _can_be_read_again(path: str) -> bool:
    return Path(path).is_file() or Path(path).is_char_device()


def _value(text: str) -> Value:
    if re.fullmatch(r"0|-?[1-9]\d{0,17}", text, re.ASCII):
        return int(text)
    return float(text) if re.fullmatch(r"-?\d{1,9}\.\d{1,9}", text, re.ASCII) else _shown(text)


def _is_number(text: str) -> bool:
    return not isinstance(_value(text), str) or size_or_none(text) is not None


def _shown(text: str) -> str:
    """A byte that is not UTF-8 is shown as its escape."""
    return printable(os.fsencode(text).decode(errors="backslashreplace"))


def _names(labels: list[str], variants: list[_Variant]) -> list[str]:
    """A label that several combinations share is followed by each one's parameters."""
    copies = Counter(labels)
    return _numbered(
        [
            f"{label} ({cell_name(v.values)})" if v.values and copies[label] > 1 else label
            for label, v in zip(labels, variants, strict=True)
        ]
    )


def _numbered(labels: Sequence[str]) -> list[str]:
    """Makes labels printable and distinct, by numbering those that repeat."""
    names: dict[str, None] = {}
    copies: Counter[str] = Counter()
    for label in labels:
        name = text = _shown(label).strip() or "(unnamed)"
        while name in names:
            copies[text] += 1
            name = f"{text} (#{copies[text] + 1})"
        names[name] = None
    return list(names)


def _reader(settings: MeasureSettings) -> tuple[Pipeline, Timer, Delivery]:
    if not settings.into:
        return [], "score" if settings.score else "wall", ""
    if settings.into == "pv":
        return [["pv"]], "pv", "discarded"
    limit = ["--bytes", "@{bytes}"] if settings.bytes else []
    delivery: Delivery = "delivered" if settings.into == "read" else "discarded"
    return [["pipe-read", "--via", settings.into, *limit]], "self", delivery
