"""The `bytelab run` that measures a run's experiments again."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence

from bytelab_analysis.model import Experiment, Plan
from bytelab_analysis.stats import COUNTED_MARGIN, MARGIN
from bytelab_analysis.target_kinds import ENVIRONMENT, HOST, KERNEL


def run_command(plan: Plan, experiments: Iterable[Experiment], targets: Sequence[str] = ()) -> str:
    """On `targets`, or else on all. Empty for a gate, and for what was typed or imported."""
    experiments = list(experiments)
    if plan.compares_revisions or any(each.is_typed for each in experiments):
        return ""
    words = ["run", *dict.fromkeys(each.source or each.name for each in experiments)]
    options = dict.fromkeys(o for t in targets or plan.targets for o in _options_of(plan, t))
    for option in sorted(options, key=lambda option: option[0] == ENVIRONMENT.flag):
        words += option
    words += [] if plan.accel == "auto" else ["--accel", plan.accel]
    if plan.margin != (COUNTED_MARGIN if plan.counted else MARGIN):
        words += ["--margin", f"{plan.margin * 100:g}"]
    return " ".join(["bytelab", *map(_quoted, words)])


def _options_of(plan: Plan, target: str) -> Iterator[tuple[str, str]]:
    """Beside kernels, the host is named as one of them."""
    kind, environment = plan.kind_of(target), plan.environment_of(target)
    flag = KERNEL.flag if kind is HOST and plan.targets_of(KERNEL) else kind.flag
    if flag and kind is not ENVIRONMENT:
        yield flag, plan.kernel_of(target)
    if environment:
        yield ENVIRONMENT.flag, ":".join(filter(None, [environment.source, environment.name]))


def _quoted(word: str) -> str:
    home = re.match(r"(~|@\{home\}|@\{realhome\})/", word)
    return f"~/{shlex.quote(word[home.end() :])}" if home else shlex.quote(word)
