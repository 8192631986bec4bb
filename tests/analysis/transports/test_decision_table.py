"""The decision table, on runs whose answers are known, and on a real one."""

import json

import pytest

from bytelab.experiments import catalogue
from bytelab.terminal.console import show
from bytelab_analysis.profiles import Stacks
from bytelab_analysis.report.brief import brief_account
from bytelab_analysis.summary import Summary
from bytelab_analysis.transports import decide, notes, open_decisions, row_of
from synthetic import synthetic_run

GIB_S = {"pipe": 2, "vmsplice": 12, "unix": 4, "tcp": 3, "shm": 12.1}
GIB_S |= {"read-write": 2, "mmap": 2.2, "sendfile": 2.5, "splice": 2.4, "io-uring": 1.5}
GIB_S |= {"copy-file-range": 3}
CPU_NS = {"pipe": 800, "vmsplice": 100, "unix": 400, "tcp": 500, "shm": 200}
LATENCY_NS = {"pipe": 9000, "unix": 11000, "tcp": 20000, "shm": 7000}


def usual(cell, trial):
    params = cell.params
    via, metrics = params["via"], {"cpu_ns": CPU_NS.get(params["via"], 300) * 10**6}
    if "wait" in params:
        ns = LATENCY_NS[via] * (1 if params["name"] == "same-cpu" else 2)
        ns //= 50 if (params["name"], params["wait"]) == ("other-cpu", "spin") else 1
        metrics |= {"latency_p50_ns": ns, "latency_p99_ns": 2 * ns}
    slowed = 10 if params.get("size") == "64" and via != "shm" else 1
    return {"gib": GIB_S[via] / slowed, "metrics": metrics, "facts": {"copy": "bytes"}}


def except_for(via, **fields):
    def measure(cell, trial):
        return usual(cell, trial) | (fields if cell.params["via"] == via else {})

    return measure


def summary_of(tmp_path, measure=usual, **options):
    return Summary(
        synthetic_run(tmp_path / "run", catalogue.resolve(["transport"]), measure, **options)
    )


def rows_of(summary):
    [table] = decide(summary)
    rows = map(row_of, reversed(table.decisions))
    return {row.need: row for row in rows}


def test_each_need_gets_its_best_way_its_lead_and_its_catch(tmp_path):
    rows = rows_of(summary_of(tmp_path, noise=0))
    assert {need: row.best for need, row in rows.items()} == {
        "small messages": "shm",
        "bulk streams": "shm or vmsplice",
        "lowest latency": "shm (spinning, other CPU)",
        "lowest latency without spinning": "shm (sleeping, same CPU)",
        "least CPU": "vmsplice",
        "file copies": "copy-file-range (8 MiB a call)",
    }
    assert rows["least CPU"].lead == "0.125x (0.125 to 0.125) less"
    assert rows["file copies"].lead == "1.50x (1.50 to 1.50) faster"
    assert rows["lowest latency"].plain == "18.0 µs by pipe (sleeping, other CPU)"
    assert "two CPUs busy" in rows["lowest latency"].catch
    assert "must not change" in rows["least CPU"].catch


def test_noise_names_ways_together_and_asks_for_more_rounds(tmp_path):
    summary = summary_of(tmp_path, noise=0.5)
    assert " or " in rows_of(summary)["file copies"].best
    asked = {frozenset(r.params["via"] for r in q.results) for q in open_decisions(summary)}
    assert {"shm", "vmsplice"} in asked


def test_speed_that_is_paid_for_in_cpu_time_has_that_as_its_catch(tmp_path):
    greedy = except_for("io-uring", gib=9, metrics={"cpu_ns": 900 * 10**6})
    row = rows_of(summary_of(tmp_path, greedy))["file copies"]
    assert row.best.startswith("io-uring")
    assert "CPU time is 3.00x" in row.catch


def test_a_reflink_is_labelled_and_real_copies_get_a_row_of_their_own(tmp_path):
    shared = except_for("copy-file-range", gib=900, facts={"copy": "reflink"})
    rows = rows_of(summary_of(tmp_path, shared))
    assert "reflink" in rows["file copies"].best
    assert "no bytes were moved" in rows["file copies"].catch
    assert rows["file copies that move the bytes"].best.startswith("sendfile")


def test_a_way_that_failed_once_does_not_win_and_is_said_to_be_missing(tmp_path):
    def flaky(cell, trial):
        failed = cell.params["via"] == "shm" and trial.round == 3
        return {"status": "failed", "reason": "wrong bytes"} if failed else usual(cell, trial)

    summary = summary_of(tmp_path, flaky)
    assert rows_of(summary)["bulk streams"].best == "vmsplice"
    assert "not in the race: shm" in " ".join(notes(decide(summary)[0]))


def test_too_few_rounds_decide_nothing(tmp_path):
    rows = rows_of(summary_of(tmp_path, rounds=3))
    assert all(row.best.startswith("undecided") for row in rows.values())


@pytest.mark.parametrize("accel", ["tcg", "count"])
def test_emulated_and_counted_runs_give_no_table(tmp_path, accel, capsys):
    show(brief_account(summary_of(tmp_path, rounds=6, targets=["stock"], accel=accel).run))
    assert "Which way" not in capsys.readouterr().out


def test_each_kernel_gets_a_table_of_its_own(tmp_path):
    summary = summary_of(tmp_path, rounds=6, targets=["stock", "quiet"], accel="kvm")
    assert [table.target for table in decide(summary)] == ["stock", "quiet"]


@pytest.mark.parametrize(
    ("stack", "category"),
    [
        ("__sys_sendto;tcp_sendmsg_locked;_raw_spin_lock_bh", "network"),
        ("tcp_write_xmit;do_softirq;handle_softirqs;net_rx_action;tcp_v4_rcv", "network"),
        ("unix_stream_read_generic;skb_copy_datagram_iter;_copy_to_iter", "copy"),
        ("tcp_v4_rcv;sock_def_readable;try_to_wake_up", "wake and schedule"),
        ("pipe_write;asm_common_interrupt;handle_softirqs;net_rx_action;tcp_v4_rcv", "other"),
        ("__se_sys_io_uring_enter;io_submit_sqes", "io_uring"),
        ("io_wq_worker;io_write;ext4_buffered_write_iter;block_write_end", "other"),
        ("io_cqring_wait;io_schedule", "wake and schedule"),
    ],
)
def test_the_network_stack_and_io_uring_have_categories(stack, category):
    marked = ";".join(f"{frame}_[k]" for frame in stack.split(";"))
    assert Stacks.from_folded([f"{marked} 3"]).categories[category] == 1


@pytest.mark.slow
def test_a_real_run_measures_every_cell_and_ends_with_the_table(bytelab, tmp_path):
    done = bytelab("run", "transport", "--rounds", 1, "--no-profile", "--out", "run")
    for text in (done.stdout, (tmp_path / "run/report/index.html").read_text()):
        table = text.rpartition("Which way to move bytes")[2]
        for need in ("small messages", "bulk streams", "lowest latency", "least CPU", "file cop"):
            assert need in table
    samples = map(json.loads, (tmp_path / "run/samples.jsonl").read_text().splitlines())
    measured = [sample for sample in samples if sample["status"] == "ok"]
    assert {sample["params"]["via"] for sample in measured} >= set(GIB_S) - {"io-uring"}
    assert all(s["facts"]["verified_bytes"] and s["metrics"]["cpu_ns"] for s in measured)
