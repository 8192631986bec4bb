"""Do short turns give the figure that plain, long trials give?

Each chosen cell runs both ways in every round of one run. They agree if the median from turns is
inside the interval of the plain trials, or within 5% of their median.
"""

import sys
from dataclasses import replace
from pathlib import Path

import click

from bytelab.commands import _options
from bytelab.driver import start_run
from bytelab.experiments import catalogue
from bytelab.experiments.expand import Definition
from bytelab.plan import build_plan
from bytelab_analysis.model import Cell, Params, cell_name
from bytelab_analysis.results.metrics import SPEED
from bytelab_analysis.summary import Result, Summary, compare, matches
from bytelab_analysis.wording.ratios import spell_ratio

TOLERANCE = 0.05
PLAIN: Params = {"trial": "plain"}
# For each experiment, the parameters of the cells to take.
CHOSEN: dict[str, list[Params]] = {
    "pipe-ladder": [{}],
    "fizzbuzz": [{}],
    "fsread-chunks": [{"chunk": "4K"}, {"chunk": "1M"}],
    "memcpy-mix": [{"copy": "libc"}],
    "memcpy-next-page": [{"copy": "rep-movsb"}],
}


def plain_twin(cell: Cell, ms: int) -> Cell:
    params = cell.params | PLAIN
    return replace(
        cell, name=cell_name(params), params=params, duration_ms=ms, turn_ms=0, settle_ms=0
    )


def both_ways(definition: Definition, ms: int) -> Definition:
    wanted = CHOSEN[definition.experiment.name]
    cells = [
        (twin, tier)
        for cell, tier in definition.cells
        if cell.turn_ms and any(matches(cell.params, params) for params in wanted)
        for twin in (cell, plain_twin(cell, ms))
    ]
    return Definition(replace(definition.experiment, chain=False, baseline={}), cells)


def judge(turns: Result, plain: Result) -> bool:
    comparison, short, long = compare(turns, plain), turns.estimate(SPEED), plain.estimate(SPEED)
    if not (comparison and short and long):
        print(f"{turns.experiment} {turns.name}: not run: {'; '.join(turns.reasons)}")
        return turns.status == "skipped"
    inside = bool(long.low and long.high and long.low <= short.median <= long.high)
    agrees = inside or abs(short.median / long.median - 1) <= TOLERANCE
    print(
        f"{turns.experiment + ' ' + turns.name:72} medians {short.median / long.median:.3f}x,"
        f" paired {spell_ratio(comparison.ratio)}  {'agrees' if agrees else 'DISAGREES'}"
    )
    return agrees


@click.command()
@click.option("--only", multiple=True, type=click.Choice(list(CHOSEN)), help="Repeat for several.")
@click.option("--ms", default=1000, show_default=True, help="The length of a plain trial.")
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The run's folder.")
@_options.rounds
@_options.cpus
def main(only: tuple[str, ...], ms: int, out: Path, rounds: int | None, cpus: list[int]) -> None:
    """Print each cell's speed in turns over its speed in plain trials. Exit 1 if one disagrees."""
    definitions = [both_ways(each, ms) for each in catalogue.resolve(list(only or CHOSEN))]
    plan = build_plan(definitions, rounds or 9, controls=False)
    summary = Summary(start_run(replace(plan, cpus=cpus), out))
    verdicts = [
        judge(turns, plain)
        for turns in summary.results
        if not matches(turns.params, PLAIN)
        for plain in summary.select(turns.experiment, turns.params | PLAIN)
    ]
    print(f"{sum(verdicts)} of {len(verdicts)} agree")
    sys.exit(not (verdicts and all(verdicts)))


if __name__ == "__main__":
    main()
