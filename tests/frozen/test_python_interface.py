"""The names that the manual promises to programs are still there, as they were released.

A line of the list is MODULE:NAME or MODULE:CLASS.ATTRIBUTE, and then its parameters or fields,
with = after one that has a default. A class that has no line of its own may move to another module.
"""

import dataclasses
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

from folders import ROOT

LINES = (Path(__file__).parent / "python-interface-1.txt").read_text().splitlines()
RELEASED = {name: parameters for name, *parameters in map(str.split, LINES)}


def still_takes(function, released):
    found = inspect.signature(function).parameters.values()
    now = [each.name if each.default is each.empty else f"{each.name}=" for each in found]
    return now[: len(released)] == released and all("=" in name for name in now[len(released) :])


def is_field(name):
    owner, _, field = name.rpartition(".")
    found = pkgutil.resolve_name(owner) if ":" in owner else None
    return dataclasses.is_dataclass(found) and field in [f.name for f in dataclasses.fields(found)]


@pytest.mark.parametrize("name", RELEASED)
def test_it_is_there_and_new_parameters_come_last_and_have_defaults(name):
    if not is_field(name):
        found = pkgutil.resolve_name(name)
        assert not RELEASED[name] or still_takes(found, RELEASED[name])


def test_the_list_holds_exactly_the_names_in_the_manuals_tables():
    rows = re.findall(r"^\| `([\w.]+)` \|(.*?)\|", (ROOT / "docs/python.md").read_text(), re.M)
    promised = {(owner, name) for owner, names in rows for name in re.findall(r"`(\w+)`", names)}
    assert {tuple(re.fullmatch(r"(?:.*:)?(.*)[:.](\w+)", n).groups()) for n in RELEASED} == promised


def test_the_manuals_examples_import_only_promised_names():
    pages = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    lines = re.findall(r"^from (bytelab[\w.]*) import (.*)", pages, re.M)
    imported = {(module, name) for module, names in lines for name in names.split(", ")}
    assert imported
    modules = {name.partition(":")[0] for name in RELEASED}
    assert [
        (m, n) for m, n in imported if f"{m}:{n}" not in RELEASED and f"{m}.{n}" not in modules
    ] == []
