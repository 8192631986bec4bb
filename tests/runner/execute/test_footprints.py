"""A cell's footprint is what its process tree was seen to do."""

import hashlib
import os
import shutil
import socket
import subprocess
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bytelab.execute.processes.trace import read_notes
from bytelab.install import lab
from bytelab.privacy import scrub
from bytelab_analysis.wording.premises import premise_notes
from watched import PYTHON, carried_out, compiled, footprint, script, without_ptrace

COPY = """#include <fcntl.h>
#include <pthread.h>
void *copy(void *_) { open("in", O_RDONLY); creat("out", 0600); }
int main() { pthread_t t; pthread_create(&t, 0, copy, 0); return pthread_join(t, 0); }"""


def names(paths):
    return {os.path.basename(path) for path in paths}


def notes_but_pinning(summary):
    return [note for note in premise_notes(summary) if "pinned" not in note]


def test_a_static_programs_threads_are_seen(tmp_path):
    compiled(tmp_path / "copy", COPY, "-static", "-pthread")
    (tmp_path / "in").touch()
    seen = footprint(tmp_path, "./copy", shell=False)
    assert [names(paths) for paths in (seen.executed, seen.read, seen.written)] == [
        {"copy"},
        {"in"},
        {"out"},
    ]
    assert (seen.mapped, seen.libc, seen.unseen) == ([], "no shared libc", "")


@pytest.mark.skipif(not shutil.which("go"), reason="needs Go")
def test_a_go_program_is_seen(tmp_path):
    (tmp_path / "main.go").write_text(
        'package main\nimport "os"\n'
        'func main() { b, _ := os.ReadFile("main.go"); os.WriteFile("out", b, 0600) }'
    )
    subprocess.run(["go", "build", "-o", "copy", "main.go"], cwd=tmp_path, check=True)
    seen = footprint(tmp_path, "./copy")
    assert ("main.go" in names(seen.read), names(seen.written)) == (True, {"out"})


def test_the_manifest_hashes_the_libraries_that_were_loaded_and_names_their_libc(tmp_path):
    library = compiled(tmp_path / "libplug.so", "int f() { return 0; }", "-shared", "-fPIC")
    compiled(tmp_path / "libunused.so", "int f() { return 1; }", "-shared", "-fPIC")
    compiled(
        tmp_path / "host", 'void *dlopen(); main() { return !dlopen("./libplug.so", 1); }', "-ldl"
    )
    manifest = carried_out(tmp_path, command="true libunused.so; ./host").run.manifest
    assert manifest["programs"]["./libplug.so"] == hashlib.sha256(library.read_bytes()).hexdigest()
    assert "libc.so.6" in manifest["programs"]
    assert "./libunused.so" not in manifest["programs"]
    assert manifest["machine"]["libc"].startswith("glibc 2.")

    compiled(tmp_path / "alone", "main() {}", "-static")
    assert (
        carried_out(tmp_path, command="./alone").run.manifest["machine"]["libc"] == "no shared libc"
    )


@pytest.mark.parametrize(
    ("command", "ran"),
    [
        ("./job > data", "./job"),
        ("X=1 env nice ./job data && true", "./job"),
        ("./$(echo boj | rev) | cat", "./job"),
        ("cd 'sub dir' && ./deep < ../data", "./sub dir/deep"),
        ("./outer", "./job"),
        ("sh -e plain", "./plain"),
        (f"'{sys.executable}' -u tool.py data", "./tool.py"),
        (f"'{sys.executable}' -m tool", "./module.py"),
    ],
)
def test_every_program_and_script_that_ran_is_hashed_and_no_input(tmp_path, command, ran):
    for name, text in (("job", ""), ("sub dir/deep", ""), ("outer", "exec ./job"), ("idle", "")):
        script(tmp_path / name, text)
    for name in ("plain", "module.py", "data"):
        (tmp_path / name).write_text("\n")
    (tmp_path / "tool.py").write_text("import module\n")
    programs = footprint(tmp_path, f"{command} # ./idle").programs
    assert programs[ran].sha256 == hashlib.sha256((tmp_path / ran).read_bytes()).hexdigest()
    assert not {"./data", "./idle"} & programs.keys()


def test_temporary_files_and_a_database_that_is_only_read_are_no_writes(tmp_path):
    (tmp_path / "db").touch()
    time.sleep(0.05)
    seen = footprint(tmp_path, "true <>db; echo >new; mv new newer; rm newer")
    assert (seen.written, seen.state) == ([], "none")
    assert names(footprint(tmp_path, "echo 1<>db").written) == {"db"}


def test_a_program_that_is_replaced_during_a_run_is_noticed(tmp_path, capfd):
    script(tmp_path / "job", "true")
    carried_out(tmp_path, rounds=2, command="./job; test ! -e once || echo >>job; touch once")
    assert f"{scrub(str(tmp_path))}/job changed during the run" in capfd.readouterr().err


def test_a_run_whose_library_has_changed_is_not_resumed(tmp_path, bytelab):
    compiled(tmp_path / "libf.so", "int f() { return 0; }", "-shared", "-fPIC")
    compiled(tmp_path / "host", "main() { return f(); }", tmp_path / "libf.so")
    bytelab("measure", "-r2", "--out=run", "./host")
    samples = tmp_path / "run/samples.jsonl"
    samples.write_text(kept := samples.read_text().splitlines(keepends=True)[0])
    compiled(tmp_path / "libf.so", "int g; int f() { return g; }", "-shared", "-fPIC")
    assert "./libf.so: was" in bytelab("resume", "run", "--allow-commands", status=2).stderr
    assert samples.read_text() == kept


def test_a_run_does_not_say_where_the_lab_was_checked_out(tmp_path):
    seen = footprint(tmp_path, f"cat '{lab.source_root()}/LICENSE'")
    assert "<lab>/LICENSE" in seen.read


def test_cells_that_change_each_others_files_run_in_warmed_blocks(tmp_path):
    tool = 'read -r made <cache; test "$made" = {n} || echo {n} >cache'
    report = """printf '{"ns": %s, "ops": 1}' $((made == {n} ? 1 : 9)) >&$BYTELAB_REPORT_FD"""
    (tmp_path / "cache").write_text("1\n")
    summary = carried_out(
        tmp_path, "matrix.n = [1, 2]", 6, command=f"{tool}; {report}", timer="self"
    )
    assert {sample.ns for sample in summary.run.samples} == {1}
    [note] = notes_but_pinning(summary)
    assert "/cache, so they ran in warmed blocks" in note


def test_clients_of_a_server_that_the_lab_cannot_see_run_in_warmed_blocks(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        summary = carried_out(
            tmp_path, "matrix.n = [1, 2]", command=f": {{n}} </dev/tcp/127.0.0.1/{port}"
        )
    unchecked, blocks = premise_notes(summary)
    assert f"did not start (port {port})" in unchecked
    assert f"port {port}, so they ran in warmed blocks" in blocks


def test_a_cache_that_is_filled_once_calls_for_no_blocks(tmp_path):
    command = "test -e cache || echo >cache; cat cache # {n}"
    assert notes_but_pinning(carried_out(tmp_path, "matrix.n = [1, 2]", command=command)) == []


def test_a_set_up_does_not_reach_its_time_limit_by_being_watched(tmp_path):
    prepare = "dd if=/dev/zero of=/dev/null bs=1 count=500000; echo {n} >in{n}"
    keys = {"prepare": prepare, "command": "grep -x {n} in{n}", "timeout_s": 4}
    assert not carried_out(tmp_path, "matrix.n = [1, 2]", **keys).run.failed


def test_a_program_that_uses_ptrace_is_timed_and_said_to_be_unwatched(tmp_path):
    compiled(tmp_path / "traces", "main() { return ptrace(0, 0, 0, 0) != 0; }")
    summary = carried_out(tmp_path, command="./traces", prepare="./traces")
    assert not summary.run.failed
    assert "as it uses ptrace itself" in premise_notes(summary)[0]


def test_watching_does_not_change_what_a_set_up_makes_or_starts(tmp_path):
    (tmp_path / "make.py").write_text("""import subprocess
child = subprocess.Popen(["sleep", "0.2"])
sink = subprocess.Popen("sleep 0.6; wc -c >size", shell=True, stdin=subprocess.PIPE, bufsize=0)
sink.stdin.write(bytes(1 << 20)); sink.stdin.close(); sink.wait()""")
    footprint(tmp_path, "grep -x 1048576 size", prepare=f"{PYTHON} make.py")

    compiled(tmp_path / "server", "main() { long e[2]; epoll_wait(epoll_create(1), e, 1, -1); }")
    untraced = "grep -Eq 'TracerPid:\\s+0$' /proc/$(cat pid)/status"
    footprint(tmp_path, f"sleep 0.1; {untraced}", prepare="./server & echo $! >pid")


def test_a_set_up_whose_receive_was_cut_by_being_watched_is_run_again(tmp_path):
    source = """#include <sys/socket.h>
        main() {
            int ends[2]; char got[2];
            socketpair(AF_UNIX, SOCK_STREAM, 0, ends), write(ends[1], "a", 1);
            if (!fork()) return usleep(100000);
            if (!fork()) return usleep(300000), write(ends[1], "b", 1);
            write(creat("got", 0600), got, recv(ends[0], got, 2, MSG_WAITALL));
        }"""
    compiled(tmp_path / "receive", source)
    footprint(tmp_path, "grep -x ab got", prepare="./receive")


@pytest.mark.parametrize("kills", [False, True])
def test_without_ptrace_measure_is_cautious_and_says_what_it_could_not_check(
    tmp_path, bytelab, kills
):
    options = ["-r2", "-L", "n", "1,2", "--setup", "echo {n} >in", "grep -x {n} in"]
    done = bytelab("measure", *options, prefix=without_ptrace(tmp_path, kills))
    assert done.stdout.count("as ptrace is refused (a seccomp filter is in force; allow") == 1


KINDS = "look read list write append update new exec via map search operand bind connect outside"
PATHS = st.text("/.ab\udcff", max_size=8).map("/nowhere/{}".format)


@given(st.lists(st.tuples(st.sampled_from(KINDS.split()), PATHS, PATHS)), st.data())
def test_notes_that_are_cut_anywhere_give_a_part_of_the_whole(records, data):
    notes = os.fsencode("".join(f"{field}\0" for record in records for field in record))
    whole = read_notes(notes, 0)
    part = read_notes(notes[: data.draw(st.integers(0, len(notes)))], 0)
    assert part.read <= whole.read
    assert part.bound <= whole.bound
    assert part.mapped.keys() <= whole.mapped.keys()
