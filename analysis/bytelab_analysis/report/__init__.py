"""Renders runs as a static page and as Markdown. The same runs always give the same bytes."""

import re
from collections.abc import Sequence
from pathlib import Path

from bytelab_analysis.files.atomic import TemporaryFolder, drafting, plain_folder
from bytelab_analysis.rundir import Run

_INDEX = "index.html"
_PICTURE = re.compile(rb'href="((?:charts|flamegraphs)/[\w-]+\.svg)"')


def render_report(
    runs: Sequence[Run],
    out: Path,
    notices: Sequence[str] = (),
    temporary: TemporaryFolder = plain_folder,
) -> None:
    """Write index.html, report.md and their pictures into `out`. `notices` head the page.

    An earlier report stays as it is until the new one is complete.
    """
    from bytelab_analysis.document.to_html import html_files
    from bytelab_analysis.document.to_markdown import markdown
    from bytelab_analysis.report.outline import build_document

    with drafting(out, out, temporary) as draft:
        document = build_document(runs, notices, draft)
        for file, text in html_files(document):
            (draft / file).parent.mkdir(exist_ok=True)
            (draft / file).write_bytes(text.encode())
        (draft / "report.md").write_bytes(markdown(document).encode())
        _publish(draft, out)


def _publish(draft: Path, out: Path) -> None:
    """Moves the draft file by file, since `out` may hold the user's files. The page goes last."""
    names = [path.relative_to(draft) for path in draft.rglob("*") if path.is_file()]
    names.sort(key=lambda name: name == Path(_INDEX))
    stale = _pictures(out / _INDEX) - _pictures(draft / _INDEX)
    for name in names:
        (out / name).parent.mkdir(parents=True, exist_ok=True)

    def move() -> None:
        for name in names:
            if (draft / name).exists():
                (draft / name).replace(out / name)
        for picture in stale:
            (out / picture).unlink(missing_ok=True)

    try:
        move()
    except KeyboardInterrupt:  # stopping now would leave half of each report
        move()
        raise


def _pictures(page: Path) -> set[str]:
    """The pictures that a page links to: the only old files that are ours to remove."""
    return (
        {name.decode() for name in _PICTURE.findall(page.read_bytes())} if page.exists() else set()
    )
