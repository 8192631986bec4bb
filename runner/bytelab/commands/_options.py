"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

from bytelab.host.sysfs import parse_cpu_list

F = TypeVar("F", bound=Callable[..., object])


def _cpu_list(ctx: click.Context, param: click.Parameter, text: str | None) -> list[int]:
    try:
        return parse_cpu_list(text or "")
    except ValueError:
        raise click.BadParameter(f"'{text}' is not a list of CPUs such as 2,3 or 4-7") from None


out = click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="RUN",
    help="The run directory to create. Default: a new one under results/.",
)
rounds = click.option(
    "--rounds",
    type=click.IntRange(1, 10_000),
    metavar="N",
    help="Fresh processes for each cell; 6 is the fewest that give a 95% interval.",
)
cpus = click.option(
    "--cpus",
    metavar="LIST",
    callback=_cpu_list,
    help="The CPUs to use, in order, such as 2,3. Default: the best cores allowed.",
)
seed = click.option(
    "--seed", type=click.IntRange(0, 2**63 - 1), metavar="N", help="Fixes the order of the trials."
)
allow_commands = click.option(
    "--allow-commands",
    is_flag=True,
    help="Run somebody else's commands without asking. They get all your rights.",
)
_kernel = click.option(
    "--kernel",
    "kernels",
    multiple=True,
    metavar="NAME",
    help="Run in a microVM with this kernel variant. Repeat it to compare kernels.",
)
_accel = click.option(
    "--accel",
    type=click.Choice(["auto", "kvm", "tcg"]),
    default="auto",
    help="How guests run. auto tries KVM, and else emulates.",
)
_no_profile = click.option("--no-profile", is_flag=True, help="Leave out the perf pass.")
_dry_run = click.option("--dry-run", is_flag=True, help="Show the plan and run nothing.")


def planning(function: F) -> F:
    """The options of bytelab.launcher.Request."""
    for option in (_dry_run, out, _accel, _kernel, _no_profile, seed, cpus, rounds):
        function = option(function)
    return function
