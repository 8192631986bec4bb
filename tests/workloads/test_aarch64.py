"""Every C workload, cross-compiled, passes its experiments' checks under qemu-user."""

import shlex
import shutil
from dataclasses import replace

import pytest

from bytelab.execute.executor import Executor
from bytelab.execute.processes.failures import NoResult
from bytelab.experiments import catalogue
from bytelab.install.lab import tool_path
from bytelab_analysis.model import Cell, Trial
from other_builds import make

COMPILER, EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (shutil.which(COMPILER) and shutil.which(EMULATOR)),
        reason=f"needs {COMPILER} and {EMULATOR}",
    ),
]


@pytest.fixture(scope="module")
def emulated(tmp_path_factory):
    """A folder of scripts, each of which runs one aarch64 program."""
    flags = (f"CC={COMPILER}", "CFLAGS=-O2 -Werror", "LDFLAGS=-static")
    programs = make(tmp_path_factory.mktemp("aarch64"), "workloads-c", "tools", *flags)
    scripts = tmp_path_factory.mktemp("scripts")
    for program in programs.iterdir():
        script = scripts / program.name
        script.write_text(f'#!/bin/sh\nexec {EMULATOR} {shlex.quote(str(program))} "$@"\n')
        script.chmod(0o755)
    return scripts


@pytest.fixture
def executor(emulated, tmp_path):
    """With no native workload on its path, so that the Rust and Python ones are skipped."""
    return Executor(f"{emulated}:{tool_path()}", tmp_path)


@pytest.mark.parametrize("family", ["pipe", "fizzbuzz", "fsread", "memcpy"])
def test_the_checks_of_a_family_pass(executor, family):
    passed, failures = set(), []
    for definition in catalogue.resolve([family]):
        for cell in (cell for cell, tier in definition.cells if cell.check and tier != "full"):
            try:
                executor.ready(replace(cell, timeout_s=300))
            except NoResult as problem:
                if problem.status != "skipped":
                    failures.append(f"{cell.experiment} {cell.name}: {problem}")
            else:
                passed.add(repr(cell.check))
    assert not failures
    assert len(passed) >= 3


def test_a_copy_that_the_cpu_lacks_is_skipped_with_the_reason(executor):
    def sweep(copy):
        cell = Cell("memcpy", copy, {}, [["memcpy-sweep", "--copy", copy, "--time", "1"]])
        (sample,) = executor.run(cell, Trial(cell.id, cell.id, 0))
        return sample

    assert sweep("hybrid").status == "ok"
    assert sweep("rep-movsb").status == "skipped"
    assert "needs a CPU with x86-64" in sweep("rep-movsb").reason
