"""Runs of earlier formats give the figures and verdicts that the release which wrote them gave.

Each digest was taken from that release's own JSON export. Never renew one from today's code.
"""

import hashlib
import io
import json
import tarfile
from pathlib import Path

import pytest

from bytelab_analysis.export import export_run
from bytelab_analysis.rundir import load_run

HERE = Path(__file__).parent
FIELDS = {
    "cells": ("experiment", "cell", "status", "bytes_per_second", "ns_per_op", "share_of_ceiling"),
    "comparisons": ("kind", "cell", "baseline", "ratio", "low", "high", "rounds", "verdict"),
    "claims": ("id", "verdict", "measured"),
    "cliffs": ("operation", "axis", "first", "last", "slowdown"),
}


def digest(export):
    """To nine digits, since the last bits of a logarithm depend on the C library."""
    rows = [[row[key] for key in keys] for part, keys in FIELDS.items() for row in export[part]]
    rounded = json.loads(json.dumps(rows), parse_float=lambda text: f"{float(text):.9g}")
    return len(rows), hashlib.sha256(json.dumps(rounded).encode()).hexdigest()[:16]


def exported(path):
    export_run(load_run(path), "json", out := io.StringIO())
    return json.loads(out.getvalue())


def unpacked(archive, folder):
    with tarfile.open(archive) as tar:
        tar.extractall(folder, filter="data")
    return folder / archive.name.removesuffix(".tar.xz")


def test_a_whole_default_run(tmp_path):
    export = exported(unpacked(HERE / "default-1.tar.xz", tmp_path))
    assert (export["kind"], digest(export)) == ("bench-all", (1114, "1994ccbddf1ddb0c"))


def test_a_comparison_of_commands():
    export = exported(HERE / "measure-1")
    assert (export["kind"], digest(export)) == ("measure", (4, "6080b712f0f6fc6e"))


@pytest.mark.parametrize(
    ("kind", "released", "headline"),
    [
        ("measure", (8, "29e489a7a2e3befa"), "Of 3 comparisons: 1 slower, 1 faster and 1 the same"),
        ("gate", (3, "a18493727ac0b9ca"), "FAILED: 1 of 1 cells confirmed slower by more than 5%."),
        ("bisect", (7, "f7f8ebc9c8d9d5fe"), "The culprit is 29cd0536df7d"),
    ],
)
def test_runs_of_format_2(tmp_path, kind, released, headline):
    path = unpacked(HERE / "format-2.tar.xz", tmp_path) / kind
    assert digest(exported(path)) == released
    export_run(load_run(path), "summary", out := io.StringIO())
    assert out.getvalue().startswith(f"### {headline}")


@pytest.mark.parametrize(
    ("name", "released"),
    [
        ("intel-default", (1127, "5c734b1bb00560f7")),
        ("intel-quick", (132, "f4c4c5e589a3cda5")),
        ("intel-ladder", (55, "580a836f5ccc41e5")),
    ],
)
def test_the_public_runs_from_intel_machines(samples, tmp_path, name, released):
    assert digest(exported(unpacked(samples / f"runs/{name}.tar.xz", tmp_path))) == released
