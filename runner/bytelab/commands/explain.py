"""`bytelab explain`."""

import contextlib
import shutil
import sys
from pathlib import Path

import click

from bytelab_analysis.errors import InputError


@click.command("explain", context_settings={"allow_interspersed_args": False})
@click.argument("words", nargs=-1, required=True, metavar="-- COMMAND...")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option(
    "--output",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Where the command's stdout goes, such as /dev/null. Default: to stderr.",
)
@click.option("--all", "minor", is_flag=True, help="Also show findings too small to matter.")
@click.option("--refresh", is_flag=True, help="Measure this machine's costs and cliffs again.")
@click.option(
    "--prove", is_flag=True, help="Try each fix from outside. This runs the command many times."
)
def command(
    words: tuple[str, ...],
    as_json: bool,
    output: Path | None,
    minor: bool,
    refresh: bool,
    prove: bool,
) -> int:
    """Say where a command's time goes, why, and how to fix it.

    The command runs once, unmodified, under ptrace. For a pipeline or a redirection, explain a
    shell: bytelab explain -- sh -c 'producer | consumer'
    """
    import msgspec

    from bytelab.explain.diagnosis import INTERRUPTED, diagnose
    from bytelab.explain.render import print_diagnosis
    from bytelab.explain.tracing.inherited import inherited_descriptors
    from bytelab.install import lab

    lab.provide_named(words)
    if not shutil.which(words[0], path=lab.user_environment()["PATH"]):
        hint = "; for a command line, write: -- sh -c 'COMMAND'" if " " in words[0] else ""
        raise InputError(f"{words[0]}: no such program, or it is not executable{hint}")
    try:
        destination = output.open("wb") if output else contextlib.nullcontext(sys.stderr.buffer)
    except OSError as error:
        raise InputError(f"--output {output}: {error.strerror}") from error
    with destination as stdout:
        diagnosis = diagnose(words, stdout.fileno(), refresh, minor, prove, inherited_descriptors())
    if as_json:
        print(msgspec.json.format(msgspec.json.encode(diagnosis).decode()))
    else:
        print_diagnosis(diagnosis)
    return INTERRUPTED if diagnosis.interrupted else int(diagnosis.exit_status != 0)
