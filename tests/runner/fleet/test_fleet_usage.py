"""What `bytelab fleet` refuses before anything is queued. No Slurm is on PATH here."""

import pytest


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("bench-all", "--node or --feature"),
        ("--node n1 doctor", "not 'doctor'"),
        ("--node n1 run pipe-lader", "did you mean 'pipe-ladder'"),
        ("--node n1 run pipe-solo --out x", "Put --out before `run`"),
        ("--node n1 run pipe-solo --cpus 4000", "scontrol is not on PATH"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing_behind(words, message, bytelab, tmp_path):
    said = bytelab("fleet", *words.split(), env={"PATH": str(tmp_path)}, status=2).stderr
    assert message in said
    assert not list(tmp_path.iterdir())
