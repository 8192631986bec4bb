import pytest

from scratch import AWKWARD
from stated_project import create


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my cache"))
    monkeypatch.setenv("BUILDS", str(tmp_path / "builds.log"))
    return tmp_path / "my cache/bytelab"


@pytest.fixture
def project(tmp_path):
    return create(tmp_path / AWKWARD)
