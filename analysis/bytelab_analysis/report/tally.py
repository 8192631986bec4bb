"""One sentence that counts a run's verdicts. Unlike cells are never averaged into one ratio."""

from collections import Counter
from collections.abc import Sequence

from bytelab_analysis.results.doubts import NOT_EXERCISED
from bytelab_analysis.revisions.gate import UNFINISHED
from bytelab_analysis.summary import Comparison, Summary
from bytelab_analysis.wording.words import counted, listed


def tally_of(summary: Summary, comparisons: Sequence[Comparison]) -> str:
    run = summary.run
    if run.plan.kind == "gate":
        return UNFINISHED
    seen = Counter(map(_kind, comparisons))
    speed = all(comparison.metric.is_speed for comparison in comparisons)
    words = {
        "slower": "slower" if speed else "worse",
        "faster": "faster" if speed else "better",
        "same": f"the same within {run.plan.margin * 100:g}%",
        "doubted": "with a doubt",
        "inconclusive": "undecided",
        NOT_EXERCISED: "that ran no changed code",
        "unaffected": "that an environment did not affect",
    }
    text = "Nothing to compare."
    if tally := listed([f"{seen[key]:,} {word}" for key, word in words.items() if seen[key]]):
        text = f"Of {counted(len(comparisons), 'comparison')}: {tally}."
    if failed := sum(result.status in ("failed", "timeout") for result in summary.results):
        text = f"{counted(failed, 'cell')} failed. {text}"
    return f"{text} The run is partial." if run.partial else text


def _kind(comparison: Comparison) -> str:
    if comparison.unaffected:
        return "unaffected"
    if comparison.has_doubt(NOT_EXERCISED):
        return NOT_EXERCISED
    return "doubted" if comparison.doubts else comparison.verdict
