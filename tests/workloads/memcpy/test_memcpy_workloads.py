"""The implementations of memcpy, and the programs that time them."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys

import pytest

from other_builds import ROOT, make
from preloads import preload_library

COPIES = [
    "libc",
    "rep-movsb",
    "rep-movsq",
    "serenity-current",
    "serenity-align",
    "serenity-shift",
    "serenity-threshold",
    "sse2",
    "avx2",
    "avx512",
    "stream",
    "hybrid",
    "hybrid-gpr",
]
SKIP = 77
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")


@pytest.fixture
def run(bin_dir):
    def run(line, status=0, tunables=""):
        name, *words = line.split()
        program = [sys.executable] * name.endswith(".py") + [bin_dir / name]
        env = os.environ | {"GLIBC_TUNABLES": tunables}
        done = subprocess.run(
            [*program, *words], capture_output=True, text=True, env=env, timeout=120
        )
        if done.returncode == SKIP != status:
            pytest.skip(done.stderr)
        assert done.returncode == status, done.stderr
        return done

    return run


def records(done):
    return [json.loads(line) for line in done.stderr.splitlines()]


def test_these_tests_know_every_implementation(run):
    assert re.search(r"--copy (\S+)\n", run("memcpy-check --help").stdout)[1] == "|".join(COPIES)


@pytest.mark.parametrize("copy", COPIES)
def test_a_copy_is_right_between_guard_pages(run, copy):
    assert not run(f"memcpy-check --copy {copy} --cases 10000 --seed 7").stderr


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    build = tmp_path_factory.mktemp("sanitized")
    flags = "CFLAGS=-O0 -fsanitize=address,undefined -fno-sanitize-recover=all"
    return make(build, flags, f"{build}/bin/memcpy-check")


def test_every_copy_is_right_under_asan_and_ubsan(sanitized):
    env = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
    for copy in COPIES:
        command = [sanitized / "memcpy-check", "--copy", copy]
        done = subprocess.run(command, capture_output=True, text=True, env=env)
        assert done.returncode in (0, SKIP), done.stderr


@pytest.mark.parametrize("program", ["memcpy-rs", "memcpy-view.py"])
def test_rust_and_python_copy_rightly_and_report_each_size(run, program):
    run(f"{program} --check --seed 3")
    found = records(run(f"{program} --size 8,4K --time 2"))
    assert sorted(r["point"]["size"] for r in found) == [8, 4096]
    assert all(r["bytes"] == r["ops"] * r["point"]["size"] > 0 for r in found)


@pytest.mark.parametrize("program", ["memcpy-rs", "memcpy-view.py"])
def test_rust_and_python_put_their_buffers_at_the_offsets_that_they_report(run, program):
    found = records(run(f"{program} --size 5000 --src 0,4095 --dst 1,16,4095 --time 3"))
    distances = {(r["point"]["src"], r["point"]["dst"]): r["facts"]["distance"] for r in found}
    assert distances == {(s, d): (d - s) % 4096 for s in (0, 4095) for d in (1, 16, 4095)}
    assert all("size" not in r["point"] for r in found)


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        ("if (n == 77) d[40] ^= 1;", 1, "moved a wrong byte at 40"),
        ("if (n == 77 && (long)(d + n) % 4096) d[n] = 0;", 1, "wrote outside at 77"),
        ("if (n == 77) (void)((volatile const char *)s)[n];", -11, ""),
        ("if (n == 77) (void)((volatile const char *)s)[-1];", -11, ""),
    ],
)
def test_the_check_catches_a_faulty_copy(bin_dir, tmp_path, fault, status, message):
    source = (
        "void *memcpy(char *d, const char *s, unsigned long n) {"
        f"for (unsigned long i = 0; i < n; i++) d[i] = s[i]; {fault} return d; }}"
    )
    env = os.environ | {"LD_PRELOAD": preload_library(tmp_path, source, "-fno-builtin")}
    command = [bin_dir / "memcpy-check"]
    done = subprocess.run(command, capture_output=True, text=True, env=env, cwd=tmp_path)
    assert (done.returncode, message in done.stderr) == (status, True), done.stderr


def test_a_sweep_reports_each_point_once_in_an_order_that_the_seed_decides(run):
    def points(seed):
        done = run(f"memcpy-sweep --size 64,4K --distance 0..3 --time 2 --seed {seed}")
        assert all(r["bytes"] == r["ops"] * r["point"]["size"] > 0 for r in records(done))
        return [(r["point"]["size"], r["point"]["distance"]) for r in records(done)]

    assert sorted(points(1)) == [(size, d) for size in (64, 4096) for d in range(4)]
    assert points(1) == points(1) != points(2)


def test_arrays_on_a_stack_lie_at_the_distances_that_their_sizes_give(run):
    found = records(run("memcpy-sweep --size 4K --src 0,3 --dst 0,3 --stack --time 1"))
    distances = {(r["point"]["src"], r["point"]["dst"]): r["facts"]["distance"] for r in found}
    assert distances == {(0, 0): 0, (3, 0): 4093, (0, 3): 3, (3, 3): 16}


def test_the_mix_has_the_mean_size_of_its_proportions(run):
    (record,) = records(run("memcpy-mix --copy hybrid --time 1"))
    expected = 0.8 * 128 + 0.15 * 2175.5 + 0.04 * 4096 + 0.01 * 10240.5
    assert record["bytes"] / record["ops"] == pytest.approx(expected, rel=0.05)


@on_x86
@pytest.mark.parametrize(
    ("copy", "distance", "bits", "rep"),
    [
        ("sse2", 0, 128, 0),
        ("avx2", 0, 256, 0),
        ("avx512", 0, 512, 0),
        ("rep-movsb", 0, 0, 1),
        ("rep-movsq", 0, 0, 1),
        ("serenity-shift", 3, 0, 0),
        ("hybrid-gpr", 0, 0, 1),
        ("hybrid-gpr", 16, 0, 0),
    ],
)
def test_single_stepping_sees_the_instructions_that_a_copy_uses(run, copy, distance, bits, rep):
    (record,) = records(run(f"memcpy-sweep --copy {copy} --distance {distance} --trace --time 1"))
    assert record["facts"] == {"vector_bits": bits, "rep": rep}


@on_x86
@pytest.mark.parametrize(
    ("where", "rep"),
    [
        ("--size 2047 --distance 0", 0),
        ("--size 2K --distance 64", 1),
        ("--size 4K --distance 2049", 0),
        ("--size 8K --distance 2049", 1),
        ("--size 8K --distance 16", 0),
        ("--size 16K --distance 0", 0),
    ],
)
def test_the_hybrid_obeys_and_reports_forced_thresholds(run, where, rep):
    forced = "--hybrid-bits 128 --rep-from 2K --skewed-rep-from 8K --stream-from 16K"
    (record,) = records(run(f"memcpy-sweep --copy hybrid {forced} {where} --trace --time 1"))
    chosen = {"hybrid_bits": 128, "rep_from": 2048, "skewed_rep_from": 8192, "stream_from": 16384}
    assert record["facts"] == chosen | {"vector_bits": 128, "rep": rep}


@on_x86
def test_the_hybrid_runs_what_its_calibration_reports(run):
    for record in records(run("memcpy-sweep --copy hybrid --size 1K,32K,4M --trace --time 1")):
        facts, size = record["facts"], record["point"]["size"]
        rep, stream = (
            facts[k] != "never" and size >= facts[k] for k in ("rep_from", "stream_from")
        )
        bits = min(facts["hybrid_bits"], 256)  # the traced call is too short for wider ones
        assert (facts["vector_bits"], facts["rep"]) == (bits, rep and not stream)


@on_x86
def test_a_threshold_is_read_back_on_both_of_its_sides(run):
    line = "memcpy-sweep --copy hybrid --rep-from 2K --size 2047,2048 --time 1 --expect-rep-above"
    assert len(records(run(f"{line} 2047"))) == 2
    assert "a string instruction ran" in run(f"{line} 2048", SKIP).stderr
    assert "no string instruction ran" in run(f"{line} 2046", SKIP).stderr


def test_the_page_after_the_source_is_present_unless_asked_otherwise(run):
    """The sweep asks mincore after each point, and gives no record if it is not as labelled."""
    line = "memcpy-sweep --size 4K,5000 --src 0,4095 --next-page both --time 1"
    found = [record["point"]["next_page"] for record in records(run(line))]
    assert sorted(found) == ["present"] * 4 + ["untouched"] * 4


def test_every_buffer_has_a_present_page_on_each_side_and_is_itself_untouched(tmp_path):
    common, source = ROOT / "workloads/common", tmp_path / "neighbours.c"
    source.write_text("""#include "memory.h"
        int main(void) {
            for (size_t size = HUGE_PAGE / 32; size <= HUGE_PAGE; size *= 32) {
                uint8_t *buffer = map_buffer(size, size == HUGE_PAGE);
                if (!is_present(buffer - 1) || !is_present(buffer + size) || is_present(buffer))
                    return 1;
                unmap_buffer(buffer, size);
            }
        }""")
    files = [source, common / "memory.c", common / "cgroups.c", common / "fail.c"]
    subprocess.run(["cc", "-D_GNU_SOURCE", "-I", common, *files], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "a.out"]).returncode == 0


@on_x86
def test_a_tunable_that_did_not_take_effect_is_a_skip_with_the_reason(run):
    ignored = "glibc.cpu.hwcaps=-NO_SUCH_FEATURE"
    assert (
        "not 64-bit" in run("memcpy-fill --time 1 --expect-bits 64", SKIP, tunables=ignored).stderr
    )
    done = run("memcpy-sweep --time 1 --expect-rep yes", SKIP, tunables="glibc.cpu.hwcaps=-ERMS")
    assert "no string instruction ran" in done.stderr


@on_x86
@pytest.mark.parametrize("compiler", ["cc", "clang"])
def test_the_kernel_hybrid_touches_no_vector_register_and_calls_no_library(compiler, tmp_path):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    built = tmp_path / "memcpy-registers.o"
    make(tmp_path, str(built), f"CC={compiler}", "CFLAGS=-O3")
    assembly = subprocess.check_output(["objdump", "--disassemble", "--reloc", built], text=True)
    assert "rep movsb" in assembly
    assert not re.search(r"%[xyz]?mm\d|\smem(cpy|move)", assembly)


@pytest.mark.parametrize(
    "line",
    [
        "memcpy-sweep --copy movsb",
        "memcpy-sweep --size 0",
        "memcpy-sweep --dst 4096",
        "memcpy-sweep --dst 1 --distance 1",
        "memcpy-sweep --dst 16 --stack",
        "memcpy-sweep --src 0..4095 --dst 0..4095",
        "memcpy-sweep --stack --next-page untouched",
        "memcpy-sweep --copy libc --rep-from 2K",
        "memcpy-sweep --copy hybrid --rep-from 8",
        "memcpy-sweep --copy hybrid --hybrid-bits 64",
        "memcpy-mix --align 0",
        "memcpy-fill --size 0",
        "memcpy-rs --size 0",
        "memcpy-view.py --size 0",
        "memcpy-rs --dst 4096",
        "memcpy-view.py --src 4K",
    ],
)
def test_a_bad_option_is_refused_with_a_message(run, line):
    assert run(line, status=2).stderr


@pytest.mark.slow
def test_the_experiments_run_with_no_failed_sample(bytelab, tmp_path):
    names = [
        "offsets",
        "threshold",
        "threshold-published",
        "next-page",
        "fill-isa-published",
        "serenity",
        "page",
        "mix",
        "fill-isa",
        "tunables",
        "sizes",
        "languages",
        "map",
    ]
    words = [f"memcpy-{name}" for name in names]
    bytelab("run", *words, "--rounds", 1, "--no-profile", "--out", "run")
    rows = map(json.loads, (tmp_path / "run/samples.jsonl").read_text().splitlines())
    measured = {(row["experiment"], row["cell"]) for row in rows if row["status"] == "ok"}
    assert ("memcpy-threshold", "size=2113,dst=1") in measured
    assert ("memcpy-map", "copy=hybrid,size=8192,distance=16") in measured
    assert ("memcpy-sizes", "python,size=4096") in measured
    assert ("memcpy-next-page", "copy=libc,dst=2064,next_page=untouched") in measured
