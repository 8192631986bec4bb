"""Finds the functions whose cost differs between two sides by more than sampling explains."""

import math
from dataclasses import dataclass

from bytelab_analysis.causes.attribution import KERNEL, Attribution, Charged
from bytelab_analysis.causes.model import FunctionChange

FEWEST_SAMPLES = 30  # on the busier side, for any conclusion
_KEPT = 8
_STANDARD_ERRORS = 3.5  # more than the usual 3, as dozens of functions are tested
_SMALLEST = 0.002  # of the whole cost
_LEAST_EXPLAINED = 0.05  # of the difference
_HOT = 0.2
_CLEAR_FACTOR = 1.5  # user time is known only by ticks
_OTHER_MIX = 0.1  # a difference in the kernel's share of the samples


@dataclass(frozen=True)
class Side:
    """A function's cost is its share of `stacks`, times `cost`."""

    stacks: Attribution
    cost: float  # of one unit of work
    error: float = 0  # the standard error of `cost`
    user_cost: float = 0  # the part of `cost` that the timed runs spent in user space

    def cost_of(self, name: str) -> float:
        return self.stacks.share(name) * self.cost

    def share_error(self, name: str) -> float:
        """A counted share has none. With few samples, an unseen function may be there."""
        samples = self.stacks.samples
        if not samples:
            return 0
        share = (self.stacks.share(name) * samples + 1) / (samples + 2)
        return math.sqrt(share * (1 - share) / samples)

    def cost_error(self, name: str) -> float:
        return math.hypot(self.share_error(name) * self.cost, self.stacks.share(name) * self.error)


def changes_in_cost(before: Side, after: Side, difference: float) -> list[FunctionChange]:
    """For sides whose `cost` is the CPU time that perf saw. `difference` is what to explain."""
    least = max(_LEAST_EXPLAINED * abs(difference), _SMALLEST * before.cost)
    names = []
    for name in before.stacks.charged.keys() | after.stacks.charged.keys():
        noise = _STANDARD_ERRORS * math.hypot(before.cost_error(name), after.cost_error(name))
        if abs(after.cost_of(name) - before.cost_of(name)) > max(noise, least):
            names.append(name)
    return [c for c in _largest(names, before, after) if _holds_in_user_time(c, before, after)]


def _holds_in_user_time(change: FunctionChange, before: Side, after: Side) -> bool:
    """The kernel's cost can differ between the timed runs and perf's, which skews every share.

    So where the kernel's part changed, a function must have moved by its share of user time too.
    """
    mixes = before.stacks.kernel_share, after.stacks.kernel_share
    if change.program == KERNEL or abs(mixes[1] - mixes[0]) < _OTHER_MIX or max(mixes) == 1:
        return True
    was, now = (
        side.stacks.share(change.name) / (1 - side.stacks.kernel_share) * side.user_cost
        for side in (before, after)
    )
    is_large = max(was, now) > _CLEAR_FACTOR * min(was, now)
    return is_large and (now > was) == (change.after > change.before)


def changes_in_share(before: Side, after: Side, difference: float = 0) -> list[FunctionChange]:
    """For sides whose `cost` may include waiting: share and cost must both move, the same way.

    A share alone shrinks when another function grows. The cost alone would grow for every function
    when the lost time is spent waiting.
    """
    least = max(_LEAST_EXPLAINED * abs(difference) / before.cost, _SMALLEST)
    names = []
    for name in before.stacks.charged.keys() | after.stacks.charged.keys():
        error = math.hypot(before.share_error(name), after.share_error(name))
        noise = max(_SMALLEST, _STANDARD_ERRORS * error)
        moves = (
            after.stacks.share(name) - before.stacks.share(name),
            (after.cost_of(name) - before.cost_of(name)) / before.cost,
        )
        if (min(moves) > noise or max(moves) < -noise) and abs(moves[1]) > least:
            names.append(name)
    return _largest(names, before, after)


def hottest(before: Side, after: Side) -> list[FunctionChange]:
    """Returns the functions that take much of the time on both sides."""
    shares = {n: min(before.stacks.share(n), after.stacks.share(n)) for n in after.stacks.charged}
    return _largest([name for name, share in shares.items() if share >= _HOT], before, after)


def _largest(names: list[str], before: Side, after: Side) -> list[FunctionChange]:
    changes = [_change(name, before, after) for name in names]
    return sorted(changes, key=lambda c: (-abs(c.after - c.before), c.name))[:_KEPT]


def _change(name: str, before: Side, after: Side) -> FunctionChange:
    charged = after.stacks.charged.get(name) or before.stacks.charged[name]
    [(origin, _)] = charged.origins.most_common(1)
    symbol = "" if origin.symbol == name else origin.symbol
    was, now = before.cost_of(name), after.cost_of(name)
    caller = _caller(name, *((before, after) if now > was else (after, before)))
    return FunctionChange(name, origin.file, was, now, symbol, caller)


def _caller(name: str, cheaper: Side, dearer: Side) -> str:
    """Returns the caller that accounts for over half of the change, if one does."""

    def costs(side: Side) -> dict[str, float]:
        callers = side.stacks.charged.get(name, Charged()).callers
        return {caller: side.cost * w / side.stacks.total for caller, w in callers.items()}

    low, half = costs(cheaper), (dearer.cost_of(name) - cheaper.cost_of(name)) / 2
    growth = {caller: cost - low.get(caller, 0) for caller, cost in costs(dearer).items()}
    top = max(growth, key=growth.__getitem__, default="")
    return top if growth.get(top, 0) > half else ""
