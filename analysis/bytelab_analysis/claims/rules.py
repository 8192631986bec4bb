"""The kinds of rule that decide claims, as claims.toml spells them (docs/claims.md)."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, ClassVar, Self

import msgspec

from bytelab_analysis import stats
from bytelab_analysis.model import WITH, Params, Value, spell
from bytelab_analysis.profiles.categories import Category

Factor = Annotated[float, msgspec.Meta(ge=1, le=1e6)]
Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
_REFERENCE = re.compile(r"([^/@{}]+)/([^/@{}]+)(?:@(?=.)([^/@{}+]*)(?:\+([^/@{}+]+))?)?")


@dataclass(frozen=True)
class Reference:
    """`EXPERIMENT/CELL`, which `@KERNEL`, `@+ENVIRONMENT` or `@KERNEL+ENVIRONMENT` may follow."""

    experiment: str
    cell: str
    kernel: str
    environment: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := _REFERENCE.fullmatch(text)):
            raise ValueError(f"'{text}' is not EXPERIMENT/CELL, with every {{key}} set in `each`")
        return cls(*match.groups(""))

    @property
    def params(self) -> Params:
        pairs = (part.rpartition("=") for part in self.cell.split(","))
        return {key or "name": value for key, _, value in pairs}

    def __str__(self) -> str:
        place = self.kernel + (WITH + self.environment if self.environment else "")
        return f"{self.experiment}/{self.cell}" + (f"@{place}" if place else "")


class Rule(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """`each` repeats a rule for every combination of values, which fill `{key}` in its cells."""

    CELLS: ClassVar[tuple[str, ...]] = ("cell",)  # the fields that name cells
    each: dict[str, Annotated[list[Value], msgspec.Meta(min_length=1)]] = {}
    premise: bool = False  # the claim presupposes this, and cannot be judged where it fails
    because: str = ""  # what it means when this rule fails, given as the reason

    def __post_init__(self) -> None:
        if not list(self.cases()):
            raise ValueError("a cell is compared with itself")

    def cases(self) -> Iterator[list[Reference]]:
        for values in itertools.product(*self.each.values()):
            texts = [getattr(self, field) for field in self.CELLS]
            for key, value in zip(self.each, values, strict=True):
                texts = [text.replace(f"{{{key}}}", spell(value)) for text in texts]
            if len(set(texts)) == len(texts):  # `each` may pair a cell with itself
                yield [Reference.parse(text) for text in texts]


class Pair(Rule, frozen=True, kw_only=True):
    """About a figure of `cell` divided by that of `than`."""

    CELLS: ClassVar[tuple[str, ...]] = ("cell", "than")
    cell: str
    than: str


class Faster(Pair, frozen=True, kw_only=True):
    by: Factor = 1 + stats.MARGIN
    published: Factor = 1
    work: bool = False  # the gain is from less work in the kernel, so counts can decide it


class NoFaster(Pair, frozen=True, kw_only=True):
    by: Factor = 1 + stats.MARGIN


class Same(Pair, frozen=True, kw_only=True):
    within: Factor


class SameRatio(Pair, frozen=True, kw_only=True):
    CELLS: ClassVar[tuple[str, ...]] = ("cell", "than", "other_cell", "other_than")
    other_cell: str
    other_than: str
    within: Factor


class Counter(Pair, frozen=True, kw_only=True):
    event: str
    by: Factor
    kernel: bool = False  # the work is the kernel's, so a count of user space alone will not do


class Share(Rule, frozen=True, kw_only=True):
    """About the profile of the cell's first stage."""

    cell: str
    of: Annotated[list[Category], msgspec.Meta(min_length=1)]
    under: str = ""  # only stacks through this function count; a regular expression
    against: list[Category] = []  # the share is of these and `of` together, not of all time
    above: Fraction | None = None
    below: Fraction | None = None  # 0 means not a single sample
    interrupts_off: bool = False  # a timer cannot sample it, so its absence proves nothing
    work: bool = False  # it is about what runs, not about time, so counts can decide it

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_pattern(self.under)
        if (self.above is None) == (self.below is None):
            raise ValueError("give either `above` or `below`")


class Fact(Rule, frozen=True, kw_only=True):
    cell: str
    fact: str
    seen: bool | None = None  # whether it is other than 0 in any round
    equals: int | None = None  # its value in every round
    at_least: float | None = None  # likewise

    def __post_init__(self) -> None:
        super().__post_init__()
        if [self.seen, self.equals, self.at_least].count(None) != 2:
            raise ValueError("give either `seen`, `equals` or `at_least`")


class Instruction(Rule, frozen=True, kw_only=True):
    """About the hottest instruction of the cell's first stage, which must be the kernel's."""

    cell: str
    text: str  # a regular expression
    above: Fraction

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_pattern(self.text)


def _require_pattern(text: str) -> None:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"'{text}' is not a regular expression: {error}") from error
