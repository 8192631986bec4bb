"""Safe mode's copy-on-write: right through any reader, and loud when it cannot be used."""

import pytest
from fizzbuzz_runs import HOARD, START, assert_right, preload, require_cow

from pipelines import refusing, shell, without_huge_pages

# After HONEST forks, a clone fails with ERROR and protects nothing.
FAILING_FORKS = """
#include <errno.h>
#include <dlfcn.h>
#include <sys/syscall.h>
long syscall(long number, long a, long b, long c, long d, long e, long f) {
    static int forks;
    long (*real)(long, ...) = dlsym((void *)-1 /* RTLD_NEXT */, "syscall");
    if (number == SYS_clone && forks++ >= HONEST)
        return errno = ERROR, -1;
    return real(number, a, b, c, d, e, f);
}
"""


def failing_forks(folder, honest, error):
    return preload(folder, FAILING_FORKS.replace("HONEST", str(honest)).replace("ERROR", error))


@pytest.mark.parametrize(("threads", "route"), [(1, "direct"), (3, "direct"), (2, "staged")])
@pytest.mark.parametrize("through", [HOARD, "| pv -q | pv -q", "| tee /dev/null", ""])
@pytest.mark.parametrize("ring", ["", "--blocks 1 --slots 3"])
def test_protected_pages_are_right_through_any_reader(threads, route, through, ring):
    require_cow()
    options = f"--renew cow --tune-for 0 --threads {threads} --route {route} {ring}"
    facts = assert_right(options, START, 4_000_000, through)
    assert (facts["renew"], facts["said"]) == ("cow", [])
    assert facts["laps_protected"] > 1  # a ring's first lap proves nothing


def test_batches_too_large_for_their_stage_are_protected_only_once_they_are_sent():
    require_cow()
    options = "--renew cow --tune-for 0 --threads 2 --route staged --blocks 12 --slots 3"
    assert assert_right(options, 10**18, 6_000_000, HOARD)["laps_protected"] > 1


def test_pages_that_a_hoarding_reader_split_are_replaced():
    require_cow()
    assert assert_right("--renew cow --tune-for 0", START, 4_000_000, HOARD)["laps_replaced"]


@pytest.mark.parametrize("threads", [1, 2, "auto"])
def test_tuning_between_fresh_and_protected_pages_is_right_through_a_hoarding_reader(threads):
    require_cow()
    options = f"--tune-after 0 --tune-for 100000 --threads {threads}"
    facts = assert_right(options, START, 60_000_000, HOARD)
    assert facts["tuning_trials"] >= 12


def test_it_is_right_without_huge_pages():
    require_cow()
    options = "--renew cow --blocks 1 --slots 3"
    facts = assert_right(options, START, 3_000_000, HOARD, preexec_fn=without_huge_pages)
    assert facts["writer_huge_bytes"] == 0
    assert facts["laps_protected"] > 50


@pytest.mark.parametrize(
    ("error", "reason"), [("EFAULT", "rewrites a page that a pipe"), ("EPERM", "fork is refused")]
)
def test_a_kernel_that_fails_the_test_gets_fresh_pages_and_a_message(tmp_path, error, reason):
    prefix = failing_forks(tmp_path, 0, error)
    facts = assert_right("--tune-after 0", START, 8_000_000, HOARD, prefix)
    assert (facts["renew"], facts["laps_protected"]) == ("fresh", 0)
    assert reason in facts["no_cow"]
    assert [reason in line for line in facts["said"]] == [True]
    assert reason in shell(f"{prefix} fizzbuzz --renew cow", status=77).stderr.decode()


@pytest.mark.parametrize("crew", ["", "--threads 2 --route staged"])
def test_a_fork_that_fails_in_mid_stream_costs_only_speed(tmp_path, crew):
    require_cow()
    prefix = failing_forks(tmp_path, 5, "ENOMEM")  # the test makes four
    facts = assert_right(f"--renew cow --tune-for 0 {crew}", START, 8_000_000, HOARD, prefix)
    assert facts["laps_protected"] == 1
    assert ["Cannot allocate memory" in line for line in facts["said"]] == [True]


@pytest.mark.parametrize("crew", ["", "--threads 2 --route staged"])
def test_without_the_forks_it_would_be_wrong_which_shows_that_they_are_tested(tmp_path, crew):
    require_cow()
    writer = f"{failing_forks(tmp_path, 4, 'EFAULT')} fizzbuzz --renew cow --tune-for 0 {crew}"
    script = f"{writer} --start {START} {HOARD} | fizzbuzz-verify --start {START} --bytes 100M"
    assert b"wrong bytes" in shell(script, status=1).stderr


def test_with_little_memory_the_ring_stays_small():
    facts = assert_right("--tune-after 0", START, 8_000_000, HOARD, "ulimit -v 30000;")
    assert (facts["renew"], facts["no_cow"]) == ("fresh", "memory is short")


def test_a_short_output_neither_tunes_nor_forks():
    facts = assert_right("", 1, 1_000_000, prefix=refusing("clone"))
    assert (facts["tuning_trials"], facts["said"]) == (0, [])
