"""The generator's choice of its own setting, and its timing of itself."""

import os
import platform
import re
import subprocess

import pytest
from fizzbuzz_runs import SOURCES, assert_right

from pipelines import last_record, shell
from turn_taking import take_turns

HERE = SOURCES.parent / "tests/workloads/fizzbuzz"
GENERATOR = [
    path for path in SOURCES.glob("fizzbuzz/*.c") if path.name not in ("naive.c", "verify.c")
]
x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="it is about AVX-512")


def build(program, *words):
    includes = [f"-I{SOURCES / name}" for name in ("common", "fizzbuzz")]
    subprocess.run(
        ["cc", "-O1", "-D_GNU_SOURCE", "-pthread", *includes, "-o", program, *words], check=True
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Runs tuner_model.c, and returns its columns: gain, threads, pipe and milliseconds."""
    program = tmp_path_factory.mktemp("tuner") / "model"
    names = ("tuner", "candidates", "setting", "add", "stamp")
    parts = [SOURCES / f"fizzbuzz/{name}.c" for name in names]
    build(program, HERE / "tuner_model.c", *parts, SOURCES / "common/fail.c")

    def run(spare_cpus=0, each_thread=0.0, most_that_gain=1, pipe_mib=1):
        words = map(str, (program, spare_cpus, each_thread, most_that_gain, pipe_mib))
        lines = subprocess.check_output(list(words)).splitlines()
        return list(zip(*(map(float, line.split()) for line in lines), strict=True))

    return run


def test_the_tuner_finds_a_tenth_through_drift_and_stalls_in_tens_of_milliseconds(model):
    gains, _, _, times = model()
    assert gains.count(1.33) >= 90
    assert max(times) < 100


@pytest.mark.parametrize(
    ("machine", "threads"),
    [
        ({"spare_cpus": 1, "each_thread": 0.75, "most_that_gain": 2}, 2),
        ({"spare_cpus": 1, "each_thread": 0.21, "most_that_gain": 2}, 1),
        ({"spare_cpus": 1, "each_thread": 0.46, "most_that_gain": 2}, 1),
        ({"spare_cpus": 7, "each_thread": 0.8, "most_that_gain": 8}, 8),
        ({"spare_cpus": 63, "each_thread": 0.8, "most_that_gain": 6}, 6),
        ({"spare_cpus": 63, "each_thread": 0.1, "most_that_gain": 6}, 1),
    ],
)
def test_it_takes_as_many_threads_as_pay_and_no_more(model, machine, threads):
    _, chosen, _, _ = model(**machine)
    assert chosen.count(threads) >= 90


@pytest.mark.parametrize(("limit", "chosen"), [(2, 0), (8, 4)])
def test_it_takes_a_larger_pipe_where_that_is_allowed_and_pays(model, limit, chosen):
    _, _, pipes, _ = model(spare_cpus=3, each_thread=0.8, most_that_gain=4, pipe_mib=limit)
    assert pipes.count(chosen) >= 90
    assert max(pipes) <= limit


@pytest.mark.parametrize("threads", [1, 3, "auto"])
@pytest.mark.parametrize("mode", ["reuse", "write"])
def test_the_stream_is_right_across_changes_of_setting(mode, threads):
    options = f"--mode {mode} --threads {threads} --tune-after 0 --tune-for 100000"
    assert assert_right(options, 10**9 - 10**7, 30_000_000)["tuning_trials"] >= 6


def test_a_second_tuning_keeps_the_count_of_the_first():
    """The reader's pause lets tuning start again at the longer numbers, just before the end."""
    pause = "| (head -c 100000000; sleep 1.1; cat)"
    options = "--mode write --tune-after 0 --tune-for 1"
    assert assert_right(options, 10**9 - 20_000_000, 20_000_100, pause)["tuning_trials"]


def test_flags_force_a_choice_and_the_rest_is_tuned():
    done = shell("fizzbuzz --mode reuse --blocks 7 --loop add --time 1 | pv >/dev/null")
    facts = last_record(done)["facts"]
    assert (facts["blocks"], facts["loop"]) == (7, "add")
    assert facts["tuning_trials"]


def test_with_every_choice_forced_nothing_is_tried():
    forced = {"blocks": 2, "slots": 9, "loop": "store", "prefetch": 64, "wait": "sleep"}
    forced |= {"route": "staged", "threads": 1}
    flags = " ".join(f"--{key} {value}" for key, value in forced.items())
    facts = last_record(shell(f"fizzbuzz --mode reuse {flags} --time 1 | pv >/dev/null"))["facts"]
    assert facts.items() >= (forced | {"tuning_trials": 0}).items()


@pytest.mark.parametrize("threads", [1, 3])
def test_each_turn_gives_a_record_and_the_stream_stays_whole(threads):
    writer = f"fizzbuzz --threads {threads} --tune-for 0 --time 60000"
    records = take_turns(f"{writer} | fizzbuzz-verify", 3)
    assert [2e6 <= record["ns"] < 60e9 for record in records] == [True] * 3


@x86_only
@pytest.mark.slow
def test_the_masks_of_avx512_are_right_at_every_length_of_number(tmp_path):
    """The instructions are replaced by plain C, so this runs on a CPU without them."""
    pretend = ["-D__builtin_cpu_supports(feature)=1", "-Dadd_avx2=add_portable"]
    plain = [path for path in GENERATOR if path.name != "add.c"]
    build(tmp_path / "add.o", "-c", SOURCES / "fizzbuzz/add.c")
    parts = [*plain, tmp_path / "add.o", *SOURCES.glob("common/*.c")]
    build(tmp_path / "fizzbuzz", f"-I{HERE / 'plain_avx512'}", *pretend, *parts)
    first_on_path = f"PATH={tmp_path}{os.pathsep}$PATH"
    for loop in ("mask256", "mask512"):
        for digits in range(7, 20):
            options = f"--mode reuse --loop {loop} --blocks {1 + digits % 3} --slots 3"
            start = 2 * 10 ** (digits - 1) - 200_000
            facts = assert_right(options, start, 400_000, prefix=first_on_path)
            assert (facts["isa"], facts["loop"]) == ("avx512", loop)


@x86_only
@pytest.mark.parametrize(("loop", "widths"), [("mask256", {"ymm"}), ("mask512", {"zmm"})])
def test_each_masked_loop_stores_with_the_width_that_it_names(bin_dir, loop, widths):
    command = ["objdump", f"--disassemble=stamp_{loop}", bin_dir / "fizzbuzz"]
    code = subprocess.check_output(command, text=True)
    assert set(re.findall(r"vmovdqu8 %([xyz]mm)\d+,.*\(.*\)\{%k", code)) == widths
    assert ("zmm" in code) == ("zmm" in widths)
