"""Kernels under KVM, on an emulated AMD host. Every boot is dear there, so one run serves all."""

import json
import re
from pathlib import Path

import pytest
from kvm_host import ONE_CPU, TWO_NODES, boot_kvm_host

from bytelab_analysis.rundir import load_run

pytestmark = pytest.mark.kvm

KERNELS = ("stock", "no-mitigations")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with boot_kvm_host(ONE_CPU, tmp_path_factory.mktemp("kernels")) as host:
        kernels = " ".join(f"--kernel {name}" for name in KERNELS)
        host.run(f"bytelab run kernel-entry {kernels} --rounds 2 --no-profile --out run")
        return load_run(host.fetch("run"))


def test_auto_picks_kvm(run):
    assert {(sample.accel, sample.status) for sample in run.samples} == {("kvm", "ok")}
    assert {target["hypervisor"] for target in run.manifest["targets"].values()} == {"kvm"}


def test_two_kernels_take_turns_and_each_is_what_it_says(run):
    boots = list(dict.fromkeys((sample.round, sample.target) for sample in run.samples))
    assert [number for number, _ in boots] == [0, 0, 1, 1]
    seen = [run.manifest["targets"][name]["settings"]["mitigations"] for name in KERNELS]
    assert seen == ["on", "off"]


def test_each_vcpu_is_pinned_and_memory_lies_on_the_node_of_the_first(tmp_path):
    with boot_kvm_host(TWO_NODES, tmp_path) as host:
        done = host.run(f"python {Path(__file__).with_name('qemu_threads.py')}", timeout=600)
    seen = json.loads(done.stdout)
    assert (seen["main"], seen["vcpus"]) == ([0, 1], [[1], [0]])
    mappings = re.findall(r"anon=(\d+).*?((?: N\d=\d+)+)", seen["memory"])
    pages, nodes = max(mappings, key=lambda mapping: int(mapping[0]))
    assert int(pages) >= (640 << 20) // 4096
    # NUMA balancing may have moved some pages to the second vCPU already.
    assert int(re.search(r"N1=(\d+)", nodes)[1]) > 0.9 * int(pages)
