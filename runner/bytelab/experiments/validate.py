"""Finds the mistakes in an experiment that its types cannot show. Each raises ValueError."""

from collections import Counter
from pathlib import Path

from bytelab.experiments.schema import ExperimentSpec
from bytelab.host.placement import PLACEMENTS, is_placement
from bytelab_analysis.errors import suggest
from bytelab_analysis.model import BENCHMARK, Cell, Params
from bytelab_analysis.summary import matches
from bytelab_analysis.units import canonical


def validate(spec: ExperimentSpec, cells: list[Cell], baseline: Params) -> None:
    if not cells:
        raise ValueError("exclude: no cell is left")
    if spec.search and any(cell.score for cell in cells):
        raise ValueError("search ranks cells by one figure, and scores may be many; drop one")
    spelt = Counter(tuple(map(canonical, cell.params.values())) for cell in cells)
    for cell in cells:
        _validate_cell(cell)
        if spelt[tuple(map(canonical, cell.params.values()))] > 1:
            raise ValueError(f"the cell '{cell.name}' appears twice")
    # A sweep reports further parameters of its own, which cannot be known before it runs.
    sweeps = any(cell.timer in ("self", "score") for cell in cells)
    keys = {key for cell in cells for key in cell.params}
    if spec.x and spec.x not in keys and not sweeps:
        raise ValueError(f"x: unknown parameter '{spec.x}'; {suggest(spec.x, keys)}")
    planned = {k: v for k, v in baseline.items() if k in keys or k == "name" or not sweeps}
    _validate_selector("baseline", planned, cells)
    for settings in (spec, *spec.cell):
        for key, selection in (("profile", settings.profile), ("counters", settings.counters)):
            for wanted in selection if isinstance(selection, list) else []:
                _validate_selector(key, wanted, cells)
    for key in {key for wanted in spec.exclude for key in wanted} - keys:
        raise ValueError(f"exclude: unknown parameter '{key}'; {suggest(key, keys)}")
    names = {cell.name for cell in cells}
    for name in (name for row in spec.languages.values() for name in row.values()):
        is_point = sweeps and any(name.startswith(f"{each},") for each in names)
        if name not in names and not is_point:
            raise ValueError(f"languages: no cell is named '{name}'; {suggest(name, names)}")


def _validate_cell(cell: Cell) -> None:
    if not cell.command:
        raise ValueError(f"the cell '{cell.name}' has no command")
    if not is_placement(cell.placement):
        hint = suggest(cell.placement, (*PLACEMENTS, "best-N"))
        raise ValueError(f"placement: unknown value '{cell.placement}'; {hint}")
    if cell.score and cell.timer != "score":
        raise ValueError("a score takes the place of a timer; drop `timer` or `score`")
    if cell.timer == "score" and not cell.score:
        raise ValueError("set `score` to the format that the command prints, or to a pattern")
    if cell.score and BENCHMARK in cell.params:
        raise ValueError(f"the score sets the parameter '{BENCHMARK}'; give yours another name")
    if cell.sized_by_bytes and not cell.bytes:
        raise ValueError("set `bytes`: the pv timer and {bytes} need it")
    if cell.timer == "hyperfine" and len(cell.command) > 1:
        raise ValueError("hyperfine times one program; set shell = true for a pipeline")
    if cell.timer == "hyperfine" and (cell.before_each or cell.cold or cell.stdin):
        raise ValueError(
            "before_each, cold and stdin do not reach hyperfine's runs; drop the timer"
        )
    if cell.counters and (cell.before_each or cell.cold):
        raise ValueError("counters would count before_each and cold as well; use profile instead")
    if cell.timer == "pv" and Path(cell.command[-1][0]).name != "pv":
        raise ValueError("with the pv timer, the last stage of the command must be pv")


def _validate_selector(setting: str, wanted: Params, cells: list[Cell]) -> None:
    for key, value in wanted.items():
        known = {str(cell.params[key]) for cell in cells if key in cell.params}
        if not known:
            keys = {name for cell in cells for name in cell.params}
            raise ValueError(f"{setting}: unknown parameter '{key}'; {suggest(key, keys)}")
        if not any(matches(cell.params, {key: value}) for cell in cells):
            hint = suggest(str(value), known)
            raise ValueError(f"{setting}: no cell has {key} '{value}'; {hint}")
