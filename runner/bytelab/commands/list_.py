"""`bytelab list`."""

import click


@click.command("list")
def command() -> None:
    """List the lab's experiments.

    The tier is the smallest bench-all that includes an experiment: quick, default or full.
    """
    from bytelab.experiments.catalogue import builtin
    from bytelab.experiments.narrow import TIERS
    from bytelab.terminal.console import print_table

    rows = [
        (
            definition.experiment.name,
            min((tier for _, tier in definition.cells), key=TIERS.index),
            str(len(definition.cells)),
            definition.experiment.title,
        )
        for definition in builtin()
    ]
    print_table(["experiment", "tier", "cells", "question"], rows, numeric=(2,))
