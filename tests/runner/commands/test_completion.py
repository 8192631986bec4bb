"""Shell completion and --version."""

import sys
import tomllib

import pytest

from scratch import ROOT, programs, run

TAB = """
    eval "$(_BYTELAB_COMPLETE=bash_source bytelab)"
    COMP_WORDS=(bytelab "$@") COMP_CWORD=$#
    _bytelab_completion bytelab
    echo "${COMPREPLY[@]}"
"""


@pytest.mark.parametrize(
    ("typed", "offered"), [("ben", "bench-all"), ("bench-all --qu", "--quick")]
)
def test_bash_completes_commands_and_options(typed, offered, tmp_path, monkeypatch):
    programs(tmp_path, fake={"bytelab": f'exec "{sys.executable}" -m bytelab "$@"'})
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    assert run("bash", "-c", TAB, "bash", *typed.split()).stdout.split() == [offered]


def test_the_version_is_the_one_in_pyproject(bytelab):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert bytelab("--version").stdout.split()[-1] == version
