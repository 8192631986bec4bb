"""A kernel gate from end to end. Its tree only copies `stock`'s image, so nothing is compiled."""

import json

import pytest

from bytelab.kernels.build import build_kernel
from fake_linux import fake_linux, returning, use_private_cache
from scratch import commit_all, git

pytestmark = pytest.mark.vm


@pytest.fixture(scope="module")
def stock():
    """Comes from the real cache, before each test gets one of its own."""
    return build_kernel("stock", None, print)


def test_a_patch_in_the_work_tree_is_built_counted_traced_and_mailed(
    stock, tmp_path, bytelab, monkeypatch
):
    use_private_cache(tmp_path, monkeypatch)
    tree = commit_all(fake_linux(tmp_path / "linux", returning(kept=1), stock.image, stock.config))
    (tree / "pipe.c").write_text(returning(kept=1, futex_wake=2, ksys_sync=3))
    options = ["--kernel=stock", "--accel=count", "--only=kernel-futex", "--where=name=wake"]
    done = bytelab("gate", "HEAD", *options, cwd=tree)
    assert "Passed: none of" in done.stdout
    assert git(tree, "status", "--porcelain", "--ignored") == "M pipe.c"
    [run] = (tmp_path / "cache/bytelab/runs").iterdir()
    patch = json.loads((run / "gate.json").read_text())["patch"]
    assert {each["function"] for each in patch["executed"]} == {"futex_wake"}
    assert patch["unreached"] == ["ksys_sync"]
    mail = bytelab("export", run, "--format", "mail").stdout
    assert '("Scratch") with uncommitted changes' in mail
    assert f"Compiler: {stock.compiler.strip(chr(34))}"[:40] in mail
