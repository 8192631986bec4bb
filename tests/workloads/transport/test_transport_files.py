"""File copies, under the sanitizers."""

import mmap
import random
import subprocess

import pytest
from sanitized_transports import build, reported, run

from pipelines import refusing

WAYS = ["read-write", "mmap", "sendfile", "splice", "copy-file-range", "io-uring --depth 4"]
SIZE = 1_300_003  # no multiple of a page, a block or a buffer


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    return build(tmp_path_factory.getbasetemp() / "transports")


@pytest.fixture
def file(tmp_path):
    (tmp_path / "file").write_bytes(random.Random(1).randbytes(SIZE))
    return tmp_path / "file"


def copy(env, file, options, status=0, prefix="", **variables):
    """Skips the test where this machine cannot run the case at all."""
    done = run(env, f"{prefix} transport-file --file {file} {options}", None, **variables)
    lacks = ("io_uring is disabled", "in memory cannot", "O_DIRECT;")
    if done.returncode == 77 and status != 77 and any(words in done.stderr for words in lacks):
        pytest.skip(done.stderr)
    assert done.returncode == status, done.stderr
    return done


def in_small_tmpfs(env, folder, script):
    """The mount is private to the script, and goes with it."""
    mounted = f"mount -t tmpfs -o size=3m none {folder}"
    if subprocess.run(["unshare", "-rm", "sh", "-c", mounted], capture_output=True).returncode:
        pytest.skip("this user may not mount a tmpfs in a namespace of their own")
    return run(env, f"unshare -rm sh -c '{mounted} && {script}'", status=77)


@pytest.mark.parametrize("via", WAYS)
def test_a_copy_is_exact_through_short_calls(env, file, via):
    copy(env, file, f"--via {via} --buffer 50000 --out {file}.copy", SHORT_CALLS="1")
    assert file.with_suffix(".copy").read_bytes() == file.read_bytes()


@pytest.mark.parametrize("via", ["read-write", "io-uring --depth 4"])
def test_o_direct_reads_the_last_partial_block(env, file, via):
    copy(env, file, f"--via {via} --cache cold --direct true --out {file}.copy")
    assert file.with_suffix(".copy").read_bytes() == file.read_bytes()


@pytest.mark.parametrize("via", WAYS)
def test_timed_copies_are_whole_and_leave_no_file(env, file, via):
    got = reported(copy(env, file, f"--via {via} --time 3"))
    assert got["bytes"] == got["ops"] * SIZE
    assert got["cpu_ns"] > 0
    assert got["copy"] == "bytes" or via == "copy-file-range"
    assert list(file.parent.iterdir()) == [file]


def test_verifying_notices_one_wrong_bit(env, file):
    assert reported(copy(env, file, "--verify"))["verified_bytes"] == SIZE
    assert "differs" in copy(env, file, "--verify", status=1, FLIP_A_BYTE="1").stderr


@pytest.mark.parametrize("via", WAYS)
def test_a_full_disk_is_a_skip_with_the_remedy(env, tmp_path, via):
    program = f"transport-file --file {tmp_path}/file"
    done = in_small_tmpfs(env, tmp_path, f"{program} --make 2M && {program} --via {via}")
    assert "free some disk space" in done.stderr or "io_uring is disabled" in done.stderr
    assert '"ns"' not in done.stderr


def test_a_source_that_does_not_fit_is_not_left_half_written(env, tmp_path):
    done = copy(env, tmp_path / "file", "--make 2M", status=77, prefix="ulimit -f 1024;")
    assert "no room" in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("options", ["--cache cold", "--cache cold --direct true"])
def test_a_file_in_memory_is_never_called_cold_or_direct(env, tmp_path, options):
    program = f"transport-file --file {tmp_path}/file"
    done = in_small_tmpfs(env, tmp_path, f"{program} --make 1M && {program} {options}")
    assert "a folder on a local disk" in done.stderr


def test_a_file_that_cannot_be_evicted_is_not_called_cold(env, file):
    assert reported(copy(env, file, "--cache cold --time 1"))["bytes"]
    with file.open("rb") as held, mmap.mmap(held.fileno(), 0, prot=mmap.PROT_READ) as mapped:
        assert mapped[:] == file.read_bytes()
        assert "could not be evicted" in copy(env, file, "--cache cold", status=77).stderr


@pytest.mark.parametrize(
    ("options", "call", "error", "remedy"),
    [
        ("--via io-uring", "io_uring_setup", "EPERM", "io_uring is disabled"),
        ("--via io-uring", "io_uring_setup", "ENOSYS", "io_uring is disabled"),
        ("--via copy-file-range", "copy_file_range", "EXDEV", "one local file system"),
        ("--via splice", "splice", "EPERM", "seccomp"),
    ],
)
def test_a_refused_call_is_a_skip_and_never_a_fallback(env, file, options, call, error, remedy):
    done = copy(env, file, options, status=77, prefix=refusing(call, error))
    assert remedy in done.stderr
    assert '"ns"' not in done.stderr


def test_a_file_system_that_refuses_o_direct_is_a_skip(env, file):
    second_open = f"strace -o /dev/null -P {file} -e inject=openat:error=EINVAL:when=2"
    done = copy(env, file, "--cache cold --direct true", status=77, prefix=second_open)
    assert "does not honour O_DIRECT" in done.stderr


@pytest.mark.parametrize(
    ("variable", "label"), [("SHARED_EXTENTS", "reflink"), ("SERVER_COPIES", "offloaded")]
)
def test_a_copy_that_moved_no_bytes_says_so(env, file, variable, label):
    got = reported(copy(env, file, "--via copy-file-range --time 1", **{variable: "1"}))
    assert got["copy"] == label


def test_an_existing_file_is_never_overwritten(env, file):
    before = file.read_bytes()
    assert "exists" in copy(env, file, f"--out {file}", status=1).stderr
    assert "another size" in copy(env, file, "--make 1M", status=2).stderr
    assert file.read_bytes() == before
