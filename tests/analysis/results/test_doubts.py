"""A comparison whose premise failed says so wherever its verdict would be."""

import json

import pytest

from watched import compiled, doubts

PACED = """#include <time.h>
struct timespec t;
double now() { clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec + t.tv_nsec / 1e9; }
void work(long n) { for (volatile long i = 0; i < n; i++); }
int main(int argc, char **argv) {
    double began = now();
    if (*argv[1] == 'd') while (now() < began + 0.3) work(1000);
    if (*argv[1] == 'w') while (now() < began + 0.4) usleep(2000);
    if (*argv[1] == 'n') for (int i = 0; i < 100; i++) usleep(2000);
    if (*argv[1] == 'f') work(60000000);
    if (*argv[1] == 'h') { /* as a harness: a short trial, and then as many as fit */
        long n = 0;
        while (now() < began + 0.1) work(1000), n += 1000;
        work(2 * n);
    }
}"""


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("LD_PRELOAD=./libgood.so ./dynamic", []),
        ("LD_LIBRARY_PATH=. LD_PRELOAD=libgood.so ./dynamic", []),
        ("LD_PRELOAD=./link.so sh -c ./dynamic", []),
        ("LD_PRELOAD=libgod.so ./dynamic", ["not-loaded"]),
        ("LD_PRELOAD=libgod.so ./dynamic 2>/dev/null", ["not-loaded"]),
        ("LD_PRELOAD=./libgood.so:./trial.toml ./dynamic 2>&-", ["not-loaded"]),
        ("LD_PRELOAD=./libgood.so ./static", ["not-loaded"]),
        ("LD_PRELOAD=./libgood.so sh -c './static; true'", ["not-loaded"]),
        ("LD_LIBRARY_PATH=newer ./dynamic", ["not-loaded"]),
    ],
)
def test_a_library_that_was_named_must_have_been_loaded(tmp_path, command, expected):
    compiled(tmp_path / "libgood.so", "int good;", "-shared", "-fPIC")
    (tmp_path / "link.so").symlink_to("libgood.so")
    compiled(tmp_path / "dynamic", "main() {}")
    compiled(tmp_path / "static", "main() {}", "-static")
    assert doubts(tmp_path, "./dynamic", command) == expected


def test_the_sides_must_end_alike(tmp_path):
    assert doubts(tmp_path, "exit 1", "exit 2", ignore_failure=True) == ["exit-status"]
    assert doubts(tmp_path, "exit 1", "false", ignore_failure=True) == []
    piped = {"ignore_failure": True, "shell": False}
    assert doubts(tmp_path, "true | false", "false | false", **piped) == ["exit-status"]
    assert doubts(tmp_path, "true | false", "false", **piped) == []
    sometimes = "test -e flag && rm flag || { touch flag; exit 1; }"
    assert doubts(tmp_path, "true", sometimes, 4, ignore_failure=True) == ["exit-status"]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("./paced deadline", ["unequal-work"]),
        ("./paced harness", ["unequal-work"]),
        ("./paced waiting", ["unequal-work"]),
        ("./paced naps", []),
        ("./paced fixed", []),
        ("sleep 0.1", []),
    ],
)
def test_a_command_that_paces_itself_is_not_judged_by_its_time(tmp_path, command, expected):
    compiled(tmp_path / "paced", PACED)
    assert doubts(tmp_path, "true", command) == expected


def test_a_state_that_grows_is_a_drift_unless_it_is_reset(tmp_path):
    def grows(file):
        report = """printf '{"ops": 1, "ns": %s}' $((2 ** runs)) >&$BYTELAB_REPORT_FD"""
        return f"echo >>{file}; runs=$(wc -l <{file}); {report}"

    assert doubts(tmp_path, grows("a"), grows("b"), 10, timer="self") == ["drift"]
    assert doubts(tmp_path, grows("a"), grows("b"), 10, timer="self", before_each="rm -f a b") == []


def test_a_doubt_shows_in_every_medium_and_fails_closed(tmp_path, bytelab):
    words = ["-r6", "-i", "--out=run", "sleep 0.02", "sleep --no-such-option"]
    done = bytelab("measure", "--fail-on-regression", *words, status=3)
    told = "exited with 1, and 'sleep 0.02' exited with 0"
    texts = [done.stdout, (tmp_path / "run/report/report.md").read_text()]
    texts.append(bytelab("export", "run", "--format=summary").stdout)
    assert all(told in text and "exit-status" in text for text in texts)
    assert "doubt: exit-status" in (tmp_path / "run/report/index.html").read_text()
    found = json.loads(bytelab("export", "run", "--format=json").stdout)["comparisons"][0]
    assert (found["doubts"], found["verdict"]) == (["exit-status"], "inconclusive")
    assert {metric["verdict"] for metric in found["metrics"].values()} == {"inconclusive"}
