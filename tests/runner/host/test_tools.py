import pytest

from bytelab.host.tools import tool_version
from bytelab.install import lab
from scratch import programs


@pytest.mark.parametrize(
    ("script", "version"),
    [
        ("echo perf version 6.8.12", "6.8.12"),
        ('[ "$1" = --help ]', "unknown"),
        ("echo WARNING: perf not found for kernel 6.17.0-1022 >&2; exit 2", None),  # Ubuntu's
    ],
)
def test_a_tool_that_refuses_to_run_has_no_version(tmp_path, monkeypatch, script, version):
    folder = programs(tmp_path / "bin", ["bash"], fake={"perf": script})
    monkeypatch.setattr(lab, "tool_path", lambda: str(folder))
    assert tool_version("perf") == version
