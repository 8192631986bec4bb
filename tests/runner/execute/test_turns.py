"""Cells that stay alive for a round and are timed in turns."""

from dataclasses import replace

import pytest

from bytelab.execute.turns.batches import MAX_ALIVE, batches, run_side_by_side
from bytelab.run.session import open_session
from bytelab_analysis.model import Cell, Trial, cell_name


def taking_turns(each, before="", after=""):
    ask = "echo >&$BYTELAB_TURN_FD && read -u $BYTELAB_TURN_FD warm timed"
    report = 'say() { echo "$1" >&$BYTELAB_REPORT_FD; }'
    return f"{report}\n{before}\nn=0; while {ask}; do n=$((n+1)); {each}; done\n{after}"


def cell_of(script, name="a", **fields):
    return Cell("e", name, {"name": name}, [["bash", "-c", script]], turn_ms=2, **fields)


@pytest.fixture
def play():
    with open_session() as session:

        def run(*cells):
            entries = [(session.executor, c, Trial(c.id, c.id, 0)) for c in cells]
            by_trial = {samples[0].trial: samples for samples in run_side_by_side(entries)}
            return [by_trial[cell.id] for cell in cells]

        yield run


def test_each_point_is_its_middle_turn_and_the_first_turn_is_discarded(play):
    each = (
        r'say "{\"point\":{\"p\":1},\"bytes\":$n,\"ns\":10}";'
        r'say "{\"point\":{\"p\":2},\"bytes\":$((n == 2 ? 900 : 7)),\"ns\":10}"'
    )
    skip = """say '{"point":{"p":3},"skip":"no"}'"""
    [samples] = play(cell_of(taking_turns(each, skip, """say '{"facts":{"late":1}}'""")))
    rising, spiked, skipped = samples
    assert rising.turns in (3, 5)
    assert (rising.bytes, spiked.bytes, skipped.status) == (2 + rising.turns // 2, 7, "skipped")
    assert rising.facts["late"] == 1
    assert "cpu_ns" in rising.metrics
    assert [sample.cost_ns > 0 for sample in samples] == [True, False, False]


def test_all_have_started_and_settled_before_any_is_timed_and_then_they_alternate(play, tmp_path):
    each = f"""echo $N $warm $timed >> {tmp_path}/log; say '{{"bytes":1,"ns":1}}'"""
    play(*(cell_of(taking_turns(each), n, env={"N": n}, settle_ms=7) for n in "abc"))
    turns = [line.split() for line in (tmp_path / "log").read_text().splitlines()]
    assert [warm for _, warm, _ in turns] == ["8000000"] * 3 + ["1000000"] * (len(turns) - 3)
    assert {timed for *_, timed in turns} == {"2000000"}
    assert all(sorted(t[0] for t in turns[n : n + 3]) == list("abc") for n in range(0, 12, 3))


def test_one_that_fails_hangs_skips_or_never_asks_leaves_the_others_their_turns(play):
    report = """say '{"bytes":5,"ns":1}'"""
    cells = [
        cell_of(taking_turns(report), "good"),
        cell_of(taking_turns(f"{report}; [ $n = 3 ] && exit 4"), "fails"),
        cell_of(taking_turns(f"{report}; [ $n = 3 ] && exit 0"), "leaves"),
        cell_of(taking_turns(report, after="exit 1"), "fails late"),
        replace(cell_of(taking_turns("sleep 60"), "hangs"), timeout_s=0.3),
        cell_of("exit 77", "skips"),
        cell_of("""echo '{"bytes":5,"ns":1}' >&$BYTELAB_REPORT_FD""", "plain"),
    ]
    samples = [sample for [sample] in play(*cells)]
    expected = ["ok", "failed", "failed", "failed", "timeout", "skipped", "ok"]
    assert [sample.status for sample in samples] == expected
    assert samples[0].turns >= 3
    assert samples[-1].turns == 0


def test_batches_are_bounded_and_keep_compared_cells_together():
    grid = [{"name": name, "size": size} for name in "abcd" for size in range(8)]
    cells = [Cell("e", cell_name(params), params, []) for params in grid] * 2
    found = batches(cells)
    assert sorted(index for batch in found for index in batch) == list(range(64))
    assert all(len(batch) <= MAX_ALIVE for batch in found)
    assert [len({cells[index].params["size"] for index in batch}) for batch in found] == [2] * 4
