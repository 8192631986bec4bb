"""Fixtures for every test: the real CLI, the built workloads and the optional public samples."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from bytelab.execute.counters.access import counter_access
from bytelab.install import lab

ROOT = Path(__file__).resolve().parent.parent

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure():
    """A script's background job ignores SIGINT and SIGQUIT, and nohup ignores SIGHUP. So would
    every lab that a test sends them to. A handler, unlike that, is not inherited."""
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(autouse=True, scope="session")
def _own_machine_lock(tmp_path_factory):
    """Tests time nothing, so they need not wait for each other or for a real run."""
    os.environ["BYTELAB_LOCK"] = str(tmp_path_factory.mktemp("lock") / "lock")


@pytest.fixture(autouse=True, scope="session")
def _same_with_or_without_a_pmu():
    """A PMU adds columns, facts and twin runs. The tests of counters bring a stand-in for one."""
    if counter_access().events:
        os.environ["BYTELAB_COUNTERS"] = "off"


@pytest.fixture(scope="session")
def bin_dir():
    return lab.bin_dir()


@pytest.fixture(scope="session")
def samples():
    folder = ROOT.parent / "shared/samples"
    if not folder.is_dir():
        pytest.skip("the public sample files are not beside this checkout")
    return folder


@pytest.fixture
def bytelab(tmp_path):
    """Runs the CLI in tmp_path, and requires `status` (None for any) and no traceback."""

    def run(*words, status=0, env=None, prefix=(), **options):
        options = {"cwd": tmp_path, "timeout": 300} | options
        done = subprocess.run(
            [*prefix, sys.executable, "-m", "bytelab", *map(str, words)],
            capture_output=True,
            text=True,
            env=os.environ | (env or {}),
            **options,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert status in (None, done.returncode), done.stdout + done.stderr
        return done

    return run
