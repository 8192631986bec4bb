"""Keeps some of an experiment's cells: those of a tier, or those that --where names."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import get_args

from bytelab.experiments.expand import Definition
from bytelab_analysis.errors import InputError, suggest
from bytelab_analysis.model import BENCHMARK, Cell, Tier, spell
from bytelab_analysis.units import canonical

TIERS: tuple[Tier, ...] = get_args(Tier)


def _keep(
    definitions: Sequence[Definition], wanted: Callable[[Cell, Tier], bool]
) -> list[Definition]:
    narrowed = (Definition(d.experiment, [c for c in d.cells if wanted(*c)]) for d in definitions)
    return [definition for definition in narrowed if definition.cells]


def on_one_cpu(definitions: Sequence[Definition]) -> list[Definition]:
    return _keep(definitions, lambda cell, _: cell.min_cpus == 1)


def within_tier(definitions: Sequence[Definition], tier: Tier) -> list[Definition]:
    return _keep(definitions, lambda _, own: TIERS.index(own) <= TIERS.index(tier))


def _with_benchmarks(definition: Definition, names: list[str]) -> Definition:
    """Benchmarks are known only once they are printed, so each scored cell picks them itself."""
    cells = [
        (replace(cell, score=replace(cell.score, only=names)) if cell.score else cell, tier)
        for cell, tier in definition.cells
    ]
    return replace(definition, cells=cells) if names else definition


def where(definitions: Sequence[Definition], conditions: Sequence[str]) -> list[Definition]:
    """Keeps the cells that --where names.

    Values of one key are alternatives. An experiment without the key is left whole.
    """
    if any(cell.score for definition in definitions for cell, _ in definition.cells):
        prefix = f"{BENCHMARK}="
        names = [each.removeprefix(prefix) for each in conditions if each.startswith(prefix)]
        definitions = [_with_benchmarks(definition, names) for definition in definitions]
        conditions = [each for each in conditions if not each.startswith(prefix)]
    known: dict[str, set[str]] = defaultdict(set)
    owners: dict[str, set[str]] = defaultdict(set)
    for cell in (cell for definition in definitions for cell, _ in definition.cells):
        for key, value in cell.params.items():
            known[key].add(spell(value))
            owners[key].add(cell.experiment)

    allowed: dict[str, set[int | str]] = defaultdict(set)
    for condition in conditions:
        key, equals, text = condition.partition("=")
        if not equals:
            raise InputError(f"--where {condition}: write it as KEY=VALUE")
        if key not in known:
            raise InputError(f"--where: no cell has the parameter '{key}'; {suggest(key, known)}")
        if canonical(text) not in map(canonical, known[key]):
            raise InputError(f"--where: no cell has {key} '{text}'; {suggest(text, known[key])}")
        allowed[key].add(canonical(text))

    def wanted(cell: Cell, _: Tier) -> bool:
        return all(
            key in cell.params and canonical(cell.params[key]) in values
            for key, values in allowed.items()
            if cell.experiment in owners[key]
        )

    if not (narrowed := _keep(definitions, wanted)):
        raise InputError(f"--where: no cell has all of {', '.join(conditions)}")
    return narrowed
