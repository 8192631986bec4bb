"""How the generator uses its CPUs, and that its threads do not race."""

import os
import subprocess
from pathlib import Path

import pytest
from fizzbuzz_runs import SOURCES, START, assert_right, preload, require_cow

from other_builds import make
from pipelines import last_record, refusing, shell

CPUS = sorted(os.sched_getaffinity(0))[:2]
two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="it needs two CPUs")
BOTH = f"taskset -c {CPUS[0]},{CPUS[-1]}"
# Pipes hold an eighth of what they say, so that sizes over the usual limit are granted.
LARGE_PIPES = """
#include <stdio.h>
#include <sys/syscall.h>
long syscall(long, ...);
int fcntl(int fd, int command, long value) {
    if (command == 1031 && fd == 1)
        fprintf(stderr, "size %d\\n", (int)value >> 20);
    long size = syscall(SYS_fcntl, fd, command, command == 1031 ? (int)value / 8 : value);
    return size > 0 && (command == 1031 || command == 1032) ? size * 8 : size;
}
"""
QUOTA = """
#include <dlfcn.h>
#include <string.h>
void *fmemopen(const void *, size_t, const char *);
void *fopen(const char *path, const char *mode) {
    void *(*real)(const char *, const char *) = dlsym((void *)-1 /* RTLD_NEXT */, "fopen");
    const char *text = !strcmp(path, "/proc/self/cgroup") ? "GROUP" : TEXTS : 0;
    return text ? fmemopen(text, strlen(text), "r") : real(path, mode);
}
"""


def cpus_of_threads(pid):
    tasks = sorted(int(task.name) for task in Path(f"/proc/{pid}/task").iterdir())
    return [os.sched_getaffinity(task) for task in tasks]


def placed(bin_dir, options, reader_cpu, prefix="", **popen_options):
    """The CPUs of each thread, the sender's first, once a pinned reader has taken 1 GiB."""
    script = f"{prefix} exec {BOTH} {bin_dir}/fizzbuzz --start {START} {options}"
    reader = f"exec taskset -c {reader_cpu} pipe-read --via splice --bytes 1G"
    with subprocess.Popen(["bash", "-c", script], stdout=subprocess.PIPE) as writer:
        shell(reader, stdin=writer.stdout, **popen_options)
        return cpus_of_threads(writer.pid)


@two_cpus
@pytest.mark.parametrize("reader_cpu", CPUS)
@pytest.mark.parametrize("tuning", ["--tune-for 0", "--tune-for 5"])
def test_the_sender_joins_the_reader_and_the_filler_keeps_away(bin_dir, reader_cpu, tuning):
    threads = placed(bin_dir, f"--mode reuse --threads 2 {tuning}", reader_cpu)
    assert threads == [{reader_cpu}, set(CPUS) - {reader_cpu}]


@two_cpus
def test_one_thread_is_left_where_it_was_put(bin_dir):
    assert placed(bin_dir, "--threads 1", CPUS[0]) == [set(CPUS)]


@two_cpus
def test_a_later_taskset_is_obeyed_while_crews_are_tried(bin_dir):
    """The reader's pause holds the tuner up between two crews."""
    command = [*BOTH.split(), bin_dir / "fizzbuzz", "--mode=reuse", "--tune-after=0"]
    command += ["--blocks=10", "--slots=3", "--tune-for=100000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
        shell("pipe-read --via splice --bytes 4M; sleep 0.1", stdin=writer.stdout)
        for task in Path(f"/proc/{writer.pid}/task").iterdir():
            os.sched_setaffinity(int(task.name), {CPUS[0]})
        shell("pipe-read --via splice --bytes 2G", stdin=writer.stdout)
        assert set().union(*cpus_of_threads(writer.pid)) == {CPUS[0]}


@two_cpus
def test_a_sender_on_the_readers_cpu_is_never_tuned_to_spin():
    script = f"{BOTH} fizzbuzz --mode reuse --threads 2 --time 1 | {BOTH} pv >/dev/null"
    facts = last_record(shell(script))["facts"]
    assert (facts["threads"], facts["sender_cpu"], facts["wait"]) == (2, "reader", "sleep")
    assert facts["tuning_trials"]


@two_cpus
@pytest.mark.parametrize(
    ("group", "files", "threads"),
    [
        ("0::/a/b", {"/a/b/cpu.max": "max 100000"}, 2),
        ("0::/a/b", {"/a/b/cpu.max": "max 100000", "/a/cpu.max": "150000 100000"}, 1),
        ("3:cpu,cpuacct:/", {"/cpu/cpu.cfs_quota_us": "500", "/cpu/cpu.cfs_period_us": "1000"}, 1),
    ],
)
def test_auto_tries_a_second_thread_unless_a_quota_would_throttle_it(
    bin_dir, tmp_path, group, files, threads
):
    texts = " : ".join(
        f'!strcmp(path, "/sys/fs/cgroup{name}") ? "{text}"' for name, text in files.items()
    )
    prefix = preload(tmp_path, QUOTA.replace("GROUP", group).replace("TEXTS", texts))
    options = "--mode reuse --blocks 10 --slots 3 --tune-for 100000"
    assert len(placed(bin_dir, options, CPUS[0], f"export {prefix};")) == threads


def test_on_one_cpu_auto_is_one_thread():
    facts = assert_right("--tune-after 0", START, 8_000_000, prefix=f"taskset -c {CPUS[0]}")
    assert facts["threads"] == 1


@two_cpus
def test_auto_does_without_threads_that_are_refused_and_a_stated_number_does_not():
    prefix = refusing("clone,clone3", "EAGAIN")
    options = "--mode reuse --blocks 10 --slots 3 --tune-after 0"
    assert assert_right(options, START, 30_000_000, prefix=prefix)["threads"] == 1
    assert b"pthread_create" in shell(f"{prefix} fizzbuzz --threads 2", status=1).stderr


def test_where_splice_is_refused_the_text_goes_directly():
    options = "--mode reuse --threads 2 --tune-after 0"
    facts = assert_right(options, START, 20_000_000, prefix=refusing("splice"))
    assert (facts["route"], facts["said"]) == ("direct", [])


def test_stages_that_run_short_of_descriptors_cost_only_speed():
    options = "--mode reuse --threads 3 --route staged"
    for limit in (8, 9):
        facts = assert_right(options, START, 5_000_000, prefix=f"ulimit -n {limit};")
        assert facts["route"] == "staged"


@pytest.mark.parametrize("mode", ["reuse", "safe"])
def test_the_stream_is_right_while_larger_pipes_are_tried(tmp_path, mode):
    require_cow()
    options = f"--mode {mode} --threads 2 --route staged --tune-after 0 --tune-for 100000"
    said = assert_right(options, START, 50_000_000, prefix=preload(tmp_path, LARGE_PIPES))["said"]
    assert said[:3] == ["size 1", "size 2", "size 4"]


def test_a_sleeping_thread_misses_no_wake_up(tmp_path):
    includes = [f"-I{SOURCES / name}" for name in ("common", "fizzbuzz")]
    source = Path(__file__).with_name("bell_stress.c")
    subprocess.run(
        ["cc", "-O2", "-pthread", *includes, "-o", tmp_path / "bell", source], check=True
    )
    assert subprocess.run([tmp_path / "bell"]).returncode == 0


@pytest.mark.slow
def test_the_threads_are_clean_under_thread_sanitizer(tmp_path):
    require_cow()
    program = tmp_path / "bin/fizzbuzz"
    make(tmp_path, str(program), "CFLAGS=-O1 -g -fsanitize=thread")
    # Older sanitizers cannot map their shadow under a newer kernel's ASLR.
    prefix = f"PATH={program.parent}:$PATH TSAN_OPTIONS=halt_on_error=1 setarch -R"
    small = "--blocks 1 --slots 6"
    for options, through in [
        (f"--mode reuse --threads 4 {small} --route direct", ""),
        (f"--mode reuse --threads 3 {small} --route staged --loop add", ""),
        ("--mode write --threads 3 --tune-after 0", ""),
        ("--renew fresh --threads 3 --route staged", "| pipe-hoard"),
        (f"--renew cow --threads 4 {small} --route staged", "| pipe-hoard"),
        (f"--renew cow --threads 2 {small} --route direct", "| pipe-hoard"),
        (f"{small} --tune-after 0 --tune-for 100000", "| pipe-hoard"),
    ]:
        assert assert_right(options, 10**9 - 1_000_007, 4_000_000, through, prefix)["said"] == []
