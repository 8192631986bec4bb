"""Reads claims.toml files into the plain dicts that a plan stores."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from bytelab_analysis.claims import rules
from bytelab_analysis.errors import InputError
from bytelab_analysis.files.tomlfile import load_toml


@dataclass(frozen=True)
class Citation:
    author: str
    title: str
    hardware: str


class Claim(msgspec.Struct, frozen=True, omit_defaults=True):
    """It holds when all of its rules do."""

    id: str
    statement: str
    published: str = ""
    sized: bool = False  # its size is judged as well as its direction; set in every new plan
    faster: list[rules.Faster] = []
    no_faster: list[rules.NoFaster] = []
    same: list[rules.Same] = []
    same_ratio: list[rules.SameRatio] = []
    share: list[rules.Share] = []
    counter: list[rules.Counter] = []
    fact: list[rules.Fact] = []
    instruction: list[rules.Instruction] = []

    def __post_init__(self) -> None:
        if all(rule.premise for rule in self.all_rules):
            raise ValueError(f"the claim '{self.id}' has no rule")

    @property
    def all_rules(self) -> list[rules.Rule]:
        fields = msgspec.structs.astuple(self)
        return [rule for field in fields if isinstance(field, list) for rule in field]


@dataclass(frozen=True)
class _Article(Citation):
    claim: list[Claim]


class _File(msgspec.Struct, frozen=True):
    article: list[_Article]


def load_claim_definitions(paths: Iterable[Path]) -> list[dict[str, Any]]:
    """Every claim with its source, sorted by id."""
    found: dict[str, dict[str, Any]] = {}
    for path in sorted(paths):
        for article in load_toml(path, _File).article:
            source = msgspec.to_builtins(Citation(article.author, article.title, article.hardware))
            for claim in article.claim:
                if claim.id in found:
                    raise InputError(f"{path}: two claims are called '{claim.id}'; rename one")
                found[claim.id] = msgspec.to_builtins(claim) | {"sized": True, "source": source}
    return [found[name] for name in sorted(found)]


def parse_definition(definition: dict[str, Any], plan: Path) -> tuple[Claim, Citation]:
    """The way back from what a plan stores. `plan` is named in errors."""
    try:
        return msgspec.convert(definition, Claim), msgspec.convert(
            definition.get("source"), Citation
        )
    except msgspec.ValidationError as error:
        raise InputError(f"{plan}: damaged: a claim: {error}") from error
