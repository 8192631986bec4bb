"""A run's fingerprint is how `bundle` recognises the checkout that measured it."""

from bytelab.install.fingerprint import tree_fingerprint

BEFORE_TOOLS = """runner/bytelab/driver.py analysis/bytelab_analysis/model.py Cargo.lock Cargo.toml
    Makefile flake.lock kernels/variants.toml workloads/keeper/keeper.c"""
AS_RELEASED = "3ae579c7500f0807d9857179b78adef0db4c5a096f91dda5ae0af1a0193aea42"  # by 0.2.0


def write(root, names):
    for name in names.split():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)


def test_a_tree_of_an_older_commit_keeps_the_fingerprint_that_its_runs_hold(tmp_path):
    write(tmp_path, BEFORE_TOOLS)
    assert tree_fingerprint(tmp_path) == AS_RELEASED


def test_a_tool_is_part_of_the_fingerprint(tmp_path):
    write(tmp_path, f"{BEFORE_TOOLS} tools/keeper/keeper.c")
    assert tree_fingerprint(tmp_path) != AS_RELEASED
