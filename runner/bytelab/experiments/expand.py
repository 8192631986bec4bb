"""Expands an experiment's matrix to cells."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bytelab.experiments import template
from bytelab.experiments.schema import CellSpec, Choice, ExperimentSpec, Selection, Settings
from bytelab.experiments.scoring import metrics_of, scoring_of
from bytelab.experiments.validate import validate
from bytelab.privacy import tokens
from bytelab_analysis.errors import InputError, suggest
from bytelab_analysis.model import (
    SCORED_TIMEOUT_S,
    Cell,
    Experiment,
    Params,
    Pipeline,
    Tier,
    Value,
    cell_name,
    spell,
)
from bytelab_analysis.summary import matches
from bytelab_analysis.units import size_or_none

MAX_CELLS = 10_000
_DURATION_MS = 100
_TEXTS = ("command", "check", "prepare", "before_each", "cleanup", "stdin")


@dataclass(frozen=True)
class Definition:
    """An experiment, ready to be planned. Each cell has the smallest tier that includes it."""

    experiment: Experiment
    cells: list[tuple[Cell, Tier]]


def expand(spec: ExperimentSpec, path: Path, family: str | None) -> Definition:
    """`family` is None for a user's file, whose commands run in the file's folder."""
    named = spec.baseline
    baseline: Params = {"name": named} if isinstance(named, str) else named
    try:
        cells = list(_cells(spec, cwd="" if family else str(path.absolute().parent)))
        validate(spec, [cell for cell, _ in cells], baseline)
        metric, also = metrics_of(spec, (cell for cell, _ in cells))
    except ValueError as error:
        raise InputError(f"{path}: experiment '{spec.name}': {error}") from error
    experiment = Experiment(
        name=spec.name,
        family=family or spec.name.partition("-")[0],
        title=spec.title or spec.name,
        description=" ".join(spec.description.split()),
        baseline=baseline,
        chain=spec.chain,
        x=spec.x,
        metric=metric,
        search=spec.search,
        headline=spec.headline or not family,
        kernel_gate=spec.kernel_gate,
        show=spec.show,
        source="" if family else path.name,
        also=also,
        labels=spec.labels,
        advice=spec.advice,
        languages=spec.languages,
    )
    return Definition(experiment, cells)


def _merge(spec: ExperimentSpec, own: CellSpec) -> Settings:
    merged = {}
    for key in Settings.__struct_fields__:
        outer, inner = getattr(spec, key), getattr(own, key)
        merged[key] = (
            outer | inner if isinstance(inner, dict) else outer if inner is None else inner
        )
    return Settings(**merged)


def _cells(spec: ExperimentSpec, cwd: str) -> Iterator[tuple[Cell, Tier]]:
    groups: list[tuple[Params, Settings]] = [({"name": c.name}, _merge(spec, c)) for c in spec.cell]
    groups = groups or [({}, spec)]
    count = sum(math.prod(map(len, settings.matrix.values())) for _, settings in groups)
    if count > MAX_CELLS:
        raise ValueError(f"the matrix has {count:,} cells and the limit is {MAX_CELLS:,}; split it")
    for named, settings in groups:
        if taken := {"name", *template.TOKENS} & {*settings.matrix, *settings.vars}:
            raise ValueError(f"'{taken.pop()}' is a built-in placeholder; choose another name")
        for values in itertools.product(*settings.matrix.values()):
            params = named | dict(zip(settings.matrix, values, strict=True))
            if not _selected(spec.exclude, params):
                yield _cell(spec.name, params, settings, cwd), settings.tier or "default"


def _selected(selection: Selection | None, params: Params) -> bool:
    if isinstance(selection, list):
        return any(matches(params, wanted) for wanted in selection)
    return bool(selection)


def _chosen(key: str, value: Value | Choice, params: Params) -> Value:
    if not isinstance(value, dict):
        return value
    [(parameter, choices)] = value.items()
    if parameter not in params:
        raise ValueError(
            f"vars.{key}: unknown parameter '{parameter}'; {suggest(parameter, params)}"
        )
    for case, chosen in choices.items():
        if matches(params, {parameter: case}):
            return chosen
    raise ValueError(f"vars.{key}: give it a value for {parameter} '{spell(params[parameter])}'")


def _cell(experiment: str, params: Params, settings: Settings, cwd: str) -> Cell:
    variables = {key: _chosen(key, value, params) for key, value in settings.vars.items()}
    texts = [*params.values(), *variables.values(), *settings.env, *settings.env.values()]
    texts += [*(settings.cold or []), *(getattr(settings, key) or "" for key in _TEXTS)]
    if any("\0" in str(text) for text in texts):
        raise ValueError("a NUL character cannot be passed to a program")
    values: Params = {**template.TOKENS, **params}
    for key, value in variables.items():
        values.setdefault(key, template.fill(value, values) if isinstance(value, str) else value)

    def pipeline(key: str) -> Pipeline:
        fill = template.fill_shell if settings.shell else template.fill_pipeline
        try:
            stages = fill(text, values) if (text := getattr(settings, key)) else []
        except ValueError as error:
            raise ValueError(f"{key}: {error}") from error
        return [[template.for_plan(word) for word in words] for words in stages]

    def filled(text: str) -> str:
        return template.for_plan(template.fill(text, values))

    def count(key: str) -> int:
        text = filled(str(getattr(settings, key) or 0))
        terms = [size_or_none(term) for term in text.split("+")]
        if None in terms or (total := sum(filter(None, terms))) >> 62:
            raise ValueError(f"{key}: '{text}' is not a size; write it like 4096, 0x20 or 256K")
        return total

    try:
        score = None if settings.score is None else scoring_of(settings.score)
    except ValueError as error:
        raise ValueError(f"score: {error}") from error

    is_users = bool(cwd)  # as Cell.is_users will say
    return Cell(
        experiment=experiment,
        name=cell_name(params),
        params=params,
        command=pipeline("command"),
        timer=settings.timer or ("score" if score else "wall" if is_users else "self"),
        check=pipeline("check"),
        prepare=pipeline("prepare"),
        env={key: filled(spell(value)) for key, value in settings.env.items()},
        cwd=tokens.literal(cwd),
        placement=filled(settings.placement or ("free" if is_users else "auto")),
        min_cpus=count("min_cpus") or 1,
        duration_ms=settings.duration_ms or _DURATION_MS,
        bytes=count("bytes"),
        timeout_s=settings.timeout_s or (SCORED_TIMEOUT_S if score else Cell.timeout_s),
        profile=_selected(settings.profile, params),
        counters=_selected(settings.counters, params),
        delivery=settings.delivery or "",
        ceiling=filled(settings.ceiling or ""),
        reference=bool(settings.reference),
        turn_ms=settings.turn_ms or 0,
        settle_ms=settings.settle_ms or 0,
        before_each=pipeline("before_each"),
        cleanup=pipeline("cleanup"),
        warmup=settings.warmup or 0,
        cold=[filled(path) for path in settings.cold or []],
        stdin=filled(settings.stdin or ""),
        stdout=settings.stdout or "null",
        ignore_failure=bool(settings.ignore_failure),
        score=score,
        copies=bool(settings.copies),
    )
