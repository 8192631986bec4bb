"""Renders runs as a static page and as Markdown."""

from collections.abc import Sequence
from html import escape
from pathlib import Path

from bytelab_analysis.figures import format_result
from bytelab_analysis.rundir import Run
from bytelab_analysis.summary import Summary


def render_report(runs: Sequence[Run], out: Path, notices: Sequence[str] = ()) -> None:
    """Write index.html and report.md into `out`."""
    html = ['<!doctype html><meta charset="utf-8"><title>bytelab report</title>']
    html += [f"<p>{escape(notice)}</p>" for notice in notices]
    markdown = ["# bytelab report", *(f"\n{escape(notice)}" for notice in notices)]
    for run in runs:
        summary = Summary(run)
        for name, experiment in summary.experiments.items():
            title = escape(f"{run.name}: {name}{' (partial)' if run.partial else ''}")
            html.append(f"<h2>{title}</h2><table>")
            markdown.append(f"\n## {title}\n\n| cell | median | 95% interval |\n|---|---|---|")
            for result in summary.select(name):
                row = [escape(t) for t in (result.name, *format_result(result, experiment.metric))]
                html.append("<tr><td>" + "<td>".join(row))
                markdown.append("| " + " | ".join(t.replace("|", "\\|") for t in row) + " |")
            html.append("</table>")
    out.mkdir(parents=True, exist_ok=True)
    (out / "index.html").write_text("\n".join(html), encoding="utf-8")
    (out / "report.md").write_text("\n".join(markdown) + "\n", encoding="utf-8")
