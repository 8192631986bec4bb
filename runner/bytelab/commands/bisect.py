"""`bytelab bisect`."""

from pathlib import Path
from typing import Any

import click

from bytelab.commands import _options, _revisions


@click.command("bisect")
@click.argument("good", metavar="GOOD")
@click.argument("bad", metavar="BAD")
@click.option("--faster", is_flag=True, help="Find the commit that made BAD faster than GOOD.")
@_revisions.build
@_revisions.kernel
@_revisions.source
@click.option(
    "--only", multiple=True, required=True, metavar="FILE.toml|EXPERIMENT", help="What to measure."
)
@_revisions.where
@_revisions.accel
@_revisions.metric
@_options.margin
@_options.budget
@_options.cpus
@_options.seed
@click.option("--no-profile", is_flag=True, help="Leave out the perf pass.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="For the steps and the result. Default: one in the cache.",
)
def command(
    good: str,
    bad: str,
    faster: bool,
    build: str | None,
    kernel: str | None,
    source: str | None,
    only: tuple[str, ...],
    where: tuple[str, ...],
    no_profile: bool,
    as_json: bool,
    out: Path | None,
    **options: Any,
) -> int:
    """Name the commit that caused a slowdown, or with --faster a gain.

    It confirms that BAD is slower than GOOD, measures each step in turns against both, and confirms
    the culprit against its parent, over several layouts of the code. After an interruption, the
    same command goes on. The budget is for the ends, and again for each confirmation; a step gets
    a third.
    """
    from bytelab.revisions.bisect.command import bisect_and_show
    from bytelab.revisions.bisect.request import Request
    from bytelab.revisions.planning import RunOptions

    settings = RunOptions(**options)
    _revisions.require_one_way_to_build(build, kernel, settings.accel)
    request = Request(
        [*only], [*where], build, kernel, source, settings, good, bad, not no_profile, faster
    )
    return bisect_and_show(request, out, as_json)
