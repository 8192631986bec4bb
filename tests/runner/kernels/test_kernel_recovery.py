"""What is left of a build that failed: its objects, and its error."""

import os
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bytelab.kernels.build_log import first_error
from bytelab.kernels.recovery import recovering


def survivors(work, written, power_cut=False):
    """`written` gives the second of the build at which each file was last written."""
    (objects := work / "objects-1").mkdir()
    start = time.time() + 1000
    with pytest.raises(KeyboardInterrupt), recovering(work):
        raise KeyboardInterrupt
    for name, second in written.items():
        (objects / name).parent.mkdir(parents=True, exist_ok=True)
        (objects / name).write_text("x")
        os.utime(objects / name, (start + second, start + second))
    if power_cut:
        (work / "unfinished").write_text("another boot")
    with recovering(work):
        return {name for name in written if (objects / name).exists()}


def test_an_object_is_kept_only_if_kbuild_finished_with_it(tmp_path):
    whole = {"a.o": 1, ".a.o.cmd": 1, "old.o": -5000, "offsets.h": 1, "include/config/PSI": 9}
    torn = {".b.o.cmd": -5000, "b.o": 2}
    without_its_headers = {".c.o.d": 1, "c.o": 2, ".c.o.cmd": 3}
    written = whole | torn | without_its_headers | {"first.o": 2, "latest.h": 9}
    assert survivors(tmp_path, written) == {*whole, ".c.o.d"}


def test_after_a_power_cut_the_last_two_minutes_are_built_again(tmp_path):
    written = {"a.o": 1, ".a.o.cmd": 1, "b.o": 100, ".b.o.cmd": 100, "c.o": 200}
    assert survivors(tmp_path, written, power_cut=True) == {"a.o", ".a.o.cmd"}


ERRORS = [
    [
        "In file included from fs/pipe.c:8:",
        "include/linux/fs.h: In function 'f':",
        "include/linux/fs.h:9:1: error: expected ';'",
        "make[4]: *** [scripts/Makefile.build:229: fs/pipe.o] Error 1",
    ],
    [
        "ld: vmlinux.o: in function `pipe_write':",
        "(.text+0x1a): undefined reference to `oops'",
        "make[2]: *** [scripts/Makefile.vmlinux:34: vmlinux] Error 1",
    ],
    ["fs/Kconfig:7: syntax error", "make[2]: *** [Makefile:85: alldefconfig] Error 1"],
    ["make[4]: *** No rule to make target 'fs/oops.o', needed by 'fs/built-in.a'.  Stop."],
]
OTHER_JOBS = st.lists(st.sampled_from(["  CC      mm/gup.o", "mm/gup.c:1:1: warning: unused"]))


@given(OTHER_JOBS, st.sampled_from(ERRORS), OTHER_JOBS)
def test_the_first_error_is_found_among_other_jobs(before, error, after):
    log = [*before, "  CC      fs/pipe.o", *error, *after, "make: *** [Makefile:2: all] Error 2"]
    assert first_error("\n".join(log)) == error


def test_warnings_do_not_crowd_the_error_out():
    log = [*["a.c:1:1: warning: unused"] * 50, *["a.c:2:1: error: oops"] * 50, "make: *** failed"]
    shown = first_error("\n".join(log))
    assert (shown[0], shown[-2]) == ("a.c:2:1: error: oops", "(and 25 more lines)")
