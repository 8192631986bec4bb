"""Copy-on-write rests on the kernel's behaviour, so it is also checked on the guests' kernels."""

import pytest

from bytelab.kernels.build import build_kernel
from bytelab.kernels.catalogue import list_kernels
from bytelab_analysis.rundir import load_run

pytestmark = pytest.mark.vm

# Four laps of the ring.
WRITER = "fizzbuzz --renew cow --tune-for 0 --start 10000000000"
CREW = "--threads 2 --route staged"
VERIFIER = "fizzbuzz-verify --start 10000000000"
EXPERIMENT = f"""
[[experiment]]
name = "exact"
timeout_s = 600

[[experiment.cell]]
name = "pv"
command = "{WRITER} --lines 3600000 | pv -q | pv -q | {VERIFIER} --bytes 30M"

[[experiment.cell]]
name = "hoarder"
command = "{WRITER} {CREW} --lines 3600000 | pipe-hoard | {VERIFIER} --bytes 30M"

[[experiment.cell]]
name = "unprotected"
command = "fizzbuzz --mode reuse --lines 1000000 | pipe-hoard | fizzbuzz-verify"
"""


@pytest.mark.parametrize("kernel", ["stock", "stock-6_1"])
def test_protected_pages_are_right_where_plain_reuse_is_not(bytelab, tmp_path, kernel):
    if kernel == "stock":
        build_kernel(kernel, None, print)
    elif (kernel, "built") not in [(each.name, each.state) for each in list_kernels()]:
        pytest.skip(f"{kernel} is not built")
    (tmp_path / "exact.toml").write_text(EXPERIMENT)
    guest = ("--kernel", kernel, "--accel", "tcg", "--rounds", 1, "--no-profile")
    bytelab("run", "exact.toml", *guest, "--out", "run", status=1)
    samples = {sample.params["name"]: sample for sample in load_run(tmp_path / "run").samples}
    assert [samples[name].status for name in ("pv", "hoarder")] == ["ok", "ok"]
    assert "wrong bytes" in samples["unprotected"].reason
