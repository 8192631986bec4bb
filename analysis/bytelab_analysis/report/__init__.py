"""Renders runs as a static page and as Markdown. The same runs always give the same bytes."""

import re
from collections.abc import Sequence
from pathlib import Path

from bytelab_analysis.errors import cannot_create
from bytelab_analysis.rundir import Run

_PICTURE = re.compile(rb'href="((?:charts|flamegraphs)/[\w-]+\.svg)"')


def render_report(runs: Sequence[Run], out: Path, notices: Sequence[str] = ()) -> None:
    """Write index.html, report.md and their pictures into `out`. `notices` head the page."""
    from bytelab_analysis.report.outline import build_document
    from bytelab_analysis.report.to_html import chart_files, html
    from bytelab_analysis.report.to_markdown import markdown

    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise cannot_create(out, error) from error
    index = out / "index.html"
    before = _pictures(index)
    document = build_document(runs, notices, out)
    for file, text in chart_files(document):
        (out / file).parent.mkdir(exist_ok=True)
        (out / file).write_bytes(text.encode())
    (out / "report.md").write_bytes(markdown(document).encode())
    index.write_bytes(html(document).encode())
    for stale in before - _pictures(index):
        (out / stale).unlink(missing_ok=True)


def _pictures(page: Path) -> set[str]:
    """Those that a page links to: the only files of an earlier report that are ours to remove."""
    return (
        {name.decode() for name in _PICTURE.findall(page.read_bytes())} if page.exists() else set()
    )
