"""`bytelab fleet` against a real Slurm, with two nodes that work and one that never came up."""

import json
import os
import signal
import subprocess
import sys

import pytest
from slurm_cluster import running_cluster, wait_until

from bytelab_analysis.rundir import load_run

pytestmark = pytest.mark.fleet

SHORT = ["run", "pipe-solo", "--rounds", "2", "--no-profile"]
# On n2 it stalls after its watched run and two trials, so there is something to cancel and keep.
STALLING = """
[[experiment]]
name = "stall"
shell = true
timeout_s = 600
command = '''echo >>"$SLURMD_NODENAME.count"
if [ "$SLURMD_NODENAME" = n2 ] && [ "$(wc -l <n2.count)" -gt 3 ]; then
    echo "$SLURM_JOB_ID" >id; mv id stalled; sleep 500
fi'''
"""


@pytest.fixture(scope="module")
def cluster():
    with running_cluster() as running:
        yield running


@pytest.fixture
def stalled(cluster, tmp_path):
    """A fleet whose run on n1 is finished while that on n2 hangs, and the hanging job's id."""
    (tmp_path / "stall.toml").write_text(STALLING)
    # The two nodes are one machine, where the second lab would wait for the first.
    launcher = """sh -c 'BYTELAB_LOCK=$SLURMD_NODENAME.lock exec "$0" -m bytelab "$@"' """
    words = ["--node", "n[1-2]", "--launcher", launcher + sys.executable, "--out", "fleet"]
    with subprocess.Popen(
        [sys.executable, "-m", "bytelab", "fleet", *words, "run", "stall.toml", "--rounds", "3"],
        cwd=tmp_path,
        env=os.environ | cluster.env,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            wait_until((tmp_path / "stalled").exists, "n2 to stall")
            wait_until(lambda: not cluster.call("squeue", "-h", "--nodelist=n1"), "n1 to finish")
            yield process, (tmp_path / "stalled").read_text().strip()
        finally:
            process.kill()
            cluster.drain()


def jobs_of(fleet):
    return {job["label"]: job for job in json.loads((fleet / "fleet.json").read_text())["jobs"]}


def test_the_daemons_listen_on_loopback_alone(cluster):
    addresses = cluster.listening_addresses()
    assert len(addresses) == 3
    assert all(address.is_loopback for address in addresses)


def test_each_feature_gets_a_whole_run_on_an_exclusive_node_and_one_report_has_both(
    cluster, bytelab, tmp_path
):
    fleet = tmp_path / "données à 100%j 'sûres'"
    choice = ["--feature", "amd", "--feature", "intel", "--sbatch=--time=10"]
    bytelab("fleet", *choice, "--out", fleet, *SHORT, env=cluster.env)

    amd, intel = load_run(fleet / "runs/amd"), load_run(fleet / "runs/intel")
    assert amd.plan == intel.plan
    assert not amd.partial
    assert not intel.partial
    for label, node in (("amd", "n1"), ("intel", "n2")):
        record = cluster.call("scontrol", "show", "job", jobs_of(fleet)[label]["id"]).split()
        wanted = {f"NodeList={node}", "OverSubscribe=NO", "NumCPUs=2", "TimeLimit=00:10:00"}
        assert wanted <= set(record)
        assert label in (fleet / "report/report.md").read_text()


@pytest.mark.parametrize("state", ["CANCELLED", "NODE_FAIL"])
def test_a_cancelled_job_or_a_lost_node_is_reported_and_every_sample_is_kept(
    state, cluster, stalled, tmp_path
):
    process, job = stalled
    if state == "CANCELLED":
        cluster.call("scancel", job)
    else:
        cluster.call("scontrol", "update", "NodeName=n2", "State=DOWN", "Reason=test")
    output = process.communicate(timeout=120)[0]
    cluster.call("scontrol", "update", "NodeName=n2", "State=RESUME")

    assert process.returncode == 1
    assert f"partial: the job ended as {state}" in output
    assert not load_run(tmp_path / "fleet/runs/n1").partial
    assert [s.status for s in load_run(tmp_path / "fleet/runs/n2").samples[:2]] == ["ok", "ok"]
    report = (tmp_path / "fleet/report/index.html").read_text()
    assert f"n2: partial: the job ended as {state}" in report
    assert "n1" in report


def test_interrupting_the_fleet_cancels_its_jobs(cluster, stalled):
    process, job = stalled
    process.send_signal(signal.SIGTERM)
    assert process.wait(timeout=60) == 130
    wait_until(lambda: "JobState=CANCELLED" in cluster.call("scontrol", "show", "job", job), job)


def test_a_node_that_is_down_or_unknown_does_not_hold_up_the_others(cluster, bytelab, tmp_path):
    choice = ["--node", "n1", "--node", "n3", "--feature", "sparc", "--max-wait", "0.1"]
    bytelab("fleet", *choice, "--out", "fleet", *SHORT, env=cluster.env, status=1)

    jobs = jobs_of(tmp_path / "fleet")
    assert jobs["n1"]["problem"] == ""
    assert "--max-wait ran out" in jobs["n3"]["problem"]
    assert "Invalid feature" in jobs["sparc"]["problem"]
    assert "Invalid feature" in (tmp_path / "fleet/report/index.html").read_text()
    assert cluster.call("squeue", "--noheader") == ""


def test_a_node_that_cannot_start_the_lab_is_quoted(cluster, bytelab):
    words = ["--node", "n1", "--launcher", "/nowhere/bytelab", *SHORT]
    output = bytelab("fleet", *words, env=cluster.env, status=1).stdout
    assert "/nowhere/bytelab" in output
    assert "there is no report" in output
