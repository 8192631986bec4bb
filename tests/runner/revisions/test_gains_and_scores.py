"""A gain is reported and traced to its commit, and a suite's benchmarks may come and go."""

import json

from stated_project import OPTIONS, commit


def test_a_gain_is_faster_and_bisect_finds_it(project, bytelab, tmp_path):
    good, parent = commit(project), commit(project, "Before")
    gain = commit(project, "Halve it", cost=500)
    bad = commit(project)
    said = bytelab("gate", good, bad, *OPTIONS, "--out", tmp_path / "gate", cwd=project).stdout
    assert "1 is faster." in said
    [cell] = json.loads((tmp_path / "gate/gate.json").read_text())["cells"]
    assert cell["outcome"] == "faster"

    def bisect(*words):
        done = bytelab("bisect", *words, *OPTIONS, "--no-profile", "--json", cwd=project)
        return json.loads(done.stdout), done.stderr

    found, said = bisect(good, bad)
    assert found["outcome"] == "no slowdown"
    assert "Add --faster" in said
    found, said = bisect(good, bad, "--faster")
    assert (found["outcome"], found["culprit"], found["parent"]) == ("found", gain, parent)
    assert found["ratio"]["median"] == found["ends"]["median"] == 2
    assert [s["against_good"]["median"] for s in found["steps"] if s["commit"] == gain] == [2]
    assert f"The gain came with {gain}." in said
    assert bisect(good, parent, "--faster")[0]["outcome"] == "no gain"


def test_new_and_gone_benchmarks_are_listed_and_stop_nothing(project, bytelab, tmp_path):
    (project / "bench.toml").write_text(
        '[[experiment]]\nname = "suite"\ncommand = "cat scores"\nscore = "go"\n'
    )
    revisions = []
    for other in ("Old", "New"):
        lines = (f"Benchmark{name}-2 \t 1000 \t 50.0 ns/op\n" for name in ("Kept", other))
        (project / "scores").write_text("".join(lines))
        revisions.append(commit(project))
    said = bytelab("gate", *revisions, *OPTIONS, "--out", tmp_path / "gate", cwd=project).stdout
    cells = json.loads((tmp_path / "gate/gate.json").read_text())["cells"]
    assert {cell["cell"].rpartition("Benchmark")[2]: cell["outcome"] for cell in cells} == {
        "Kept": "passed",
        "Old": "gone",
        "New": "new",
    }
    assert "new in head: suite benchmark=BenchmarkNew" in said
    assert "gone from head: suite benchmark=BenchmarkOld" in said
