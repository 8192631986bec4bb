"""`bytelab cliffs`."""

import click

from bytelab.commands import _options


@click.command("cliffs")
@click.option("--json", "as_json", is_flag=True, help="Print the cliffs as JSON.")
@_options.cpus
@_options.seed
def command(as_json: bool, cpus: list[int], seed: int | None) -> int:
    """Find the offsets and sizes at which copies collapse on this CPU.

    Screens all 4,096 distances between source and destination for rep movsb, libc's memcpy, and
    reads and writes of files and pipes, and screens sizes. Then it confirms each candidate afresh
    and measures a workaround.
    """
    import secrets
    import sys

    import msgspec

    from bytelab.cliffs.finder import find_cliffs
    from bytelab.install import lab
    from bytelab.run.session import open_session
    from bytelab.terminal.console import show
    from bytelab_analysis.document.blocks import Text
    from bytelab_analysis.report.sections.cliffs import HOW_TO_READ, cliff_table

    lab.provide("cliff-probe")
    with open_session(cpus) as session:
        print("Looking for cliffs; this takes a few seconds.", file=sys.stderr)
        found = find_cliffs(session.executor, secrets.randbits(32) if seed is None else seed)
    if as_json:
        answer = {"cliffs": found.cliffs, "screened": found.screened, "skipped": found.skipped}
        print(msgspec.json.format(msgspec.json.encode(answer)).decode())
    else:
        show([*cliff_table(found), Text(HOW_TO_READ if found.cliffs else "")])
    return int(found.failed or not found.screened)
