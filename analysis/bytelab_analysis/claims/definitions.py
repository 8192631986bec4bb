"""Reads claims.toml files into the plain dicts that a plan stores."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from bytelab_analysis.errors import InputError
from bytelab_analysis.tomlfile import load_toml


class Source(msgspec.Struct, frozen=True):
    author: str
    title: str
    hardware: str


class Claim(msgspec.Struct, frozen=True):
    id: str
    statement: str
    rule: list[dict[str, Any]]
    published: str = ""


class Article(Source, frozen=True):
    claim: list[Claim]


class _File(msgspec.Struct, frozen=True):
    article: list[Article]


def load_claim_definitions(paths: Iterable[Path]) -> list[dict[str, Any]]:
    """Every claim with its source, sorted by id."""
    found: dict[str, dict[str, Any]] = {}
    for path in sorted(paths):
        for article in load_toml(path, _File).article:
            source = Source(article.author, article.title, article.hardware)
            for claim in article.claim:
                if claim.id in found:
                    raise InputError(f"{path}: the claim '{claim.id}' is defined twice; rename one")
                found[claim.id] = msgspec.to_builtins(claim) | {
                    "source": msgspec.to_builtins(source)
                }
    return [found[name] for name in sorted(found)]
