"""The C workloads that lean most on GCC and glibc, as `musl` and `clang` build them."""

import shutil

import pytest

from other_builds import make
from scratch import run

PROGRAMS = ["fizzbuzz", "memcpy-check", "memcpy-fill", "pipe-read"]


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["musl-gcc", "clang"])
def test_they_build_without_a_warning_and_only_glibc_is_single_stepped(compiler, tmp_path):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    goals = [str(tmp_path / "bin" / name) for name in PROGRAMS]
    built = make(tmp_path, *goals, f"CC={compiler}", "CFLAGS=-O0 -Werror")
    for name in PROGRAMS:
        assert "Usage" in run(built / name, "--help").stdout
    run(built / "memcpy-check", "--copy", "hybrid-gpr")

    traced = run(built / "memcpy-fill", "--time", "1", check=False)
    skipped = traced.returncode == 77 and "another libc" in traced.stderr
    assert skipped == (compiler == "musl-gcc")
