"""Options that several commands share."""

import contextlib
import math
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

from bytelab.host.sysfs import parse_cpu_list
from bytelab_analysis.modes import GUEST_ACCELS

F = TypeVar("F", bound=Callable[..., object])


def _cpu_list(ctx: click.Context, param: click.Parameter, text: str | None) -> list[int]:
    try:
        return parse_cpu_list(text or "")
    except ValueError:
        raise click.BadParameter(f"'{text}' is not a list of CPUs such as 2,3 or 4-7") from None


def _fraction(ctx: click.Context, param: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    with contextlib.suppress(ValueError):
        if 0 <= (percent := float(text.removesuffix("%"))) <= 1000:
            return percent / 100
    raise click.BadParameter(f"'{text}' is not a percentage from 0 to 1000, such as 5 or 0.5")


def _seconds(ctx: click.Context, param: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    with contextlib.suppress(ValueError):
        if 0 < (seconds := float(text.removesuffix("s"))) < math.inf:
            return seconds
    raise click.BadParameter(f"'{text}' is not a number of seconds above 0, such as 30")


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
    help="A fixed number of fresh processes for each cell, in place of a budget. "
    "6 is the fewest that give a 95% interval.",
)
margin = click.option(
    "--margin",
    metavar="PERCENT",
    callback=_fraction,
    help="The smallest change that counts. Default: 5, and 1 for counted kernels.",
)
budget = click.option(
    "--budget",
    metavar="SECONDS",
    callback=_seconds,
    help="The most time to spend on trials. They stop sooner once every verdict is known.",
)
fail_on_regression = click.option(
    "--fail-on-regression",
    is_flag=True,
    help="Exit 1 if anything is shown to be slower than its baseline; 3 if it seems so, or has a "
    "doubt.",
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
environment = click.option(
    "--environment",
    "environments",
    multiple=True,
    metavar="NAME",
    help="Run in this user space: system, jemalloc, mimalloc, musl, clang, or your own from "
    "FILE.toml[:NAME]. Repeat it to compare them.",
)
accel = click.option(
    "--accel",
    type=click.Choice(list(GUEST_ACCELS)),
    default="auto",
    help="How guests run. auto tries KVM, and else emulates; count counts instructions.",
)
_no_profile = click.option("--no-profile", is_flag=True, help="Leave out the perf pass.")
_dry_run = click.option("--dry-run", is_flag=True, help="Show the plan and run nothing.")


def planning(function: F) -> F:
    """The options of bytelab.commands._request.Request."""
    places = (accel, _kernel, environment)
    for option in (_dry_run, out, *places, _no_profile, seed, cpus, rounds, budget, margin):
        function = option(function)
    return function
