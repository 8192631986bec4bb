"""A real Slurm on loopback: private daemons, whose files and key are all in one folder."""

import contextlib
import getpass
import ipaddress
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SLURM = Path(sys.prefix, "slurm")  # linked by ci/setup/slurm.sh
# n3 is configured and never started, like a machine that is down.
FEATURES = {"n1": "amd", "n2": "intel", "n3": "absent"}

CONFIGURATION = """\
ClusterName=bytelab-test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
PluginDir={plugins}
PlugStackConfig={folder}/plugstack.conf
MailProg=/bin/true
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdSpoolDir={folder}/spool-%n
SlurmdPidFile={folder}/%n.pid
SlurmdLogFile={folder}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=5
PartitionName=all Nodes=ALL Default=YES
"""


def wait_until(condition, what, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return result


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def _on_loopback():
    """Slurm listens at the address of its host name, so its daemons may need a private one."""
    with contextlib.suppress(OSError):
        if socket.gethostbyname(socket.gethostname()) == "127.0.0.1":
            return socket.gethostname().partition(".")[0], []
    rights = [] if os.getuid() == 0 else ["--map-current-user", "--keep-caps"]
    script = 'hostname localhost && exec "$@"'
    return "localhost", ["unshare", *rights, "--uts", "sh", "-c", script, "sh"]


class Cluster:
    def __init__(self, folder, stack):
        (libraries,) = SLURM.glob("usr/lib/*-linux-*")
        self.folder, self._stack = folder, stack
        self.env = {
            "PATH": f"{SLURM / 'usr/bin'}:{os.environ['PATH']}",
            "LD_LIBRARY_PATH": f"{libraries}:{libraries / 'slurm-wlm'}",
            "SLURM_CONF": str(folder / "slurm.conf"),
        }
        host, self._prefix = _on_loopback()
        self.ports = _free_ports(1 + len(FEATURES))
        settings = {"host": host, "port": self.ports[0], "user": getpass.getuser()}
        text = CONFIGURATION.format(folder=folder, plugins=libraries / "slurm-wlm", **settings)
        for (name, feature), port in zip(FEATURES.items(), self.ports[1:], strict=True):
            text += f"NodeName={name} NodeHostname={host} NodeAddr=127.0.0.1 Port={port} "
            text += f"CPUs=2 Features={feature}\n"
        (folder / "slurm.conf").write_text(text)

    def start(self):
        key = self.folder / "munge.key"
        key.touch(0o600)
        key.write_bytes(secrets.token_bytes(128))
        files = [f"--{kind}-file={self.folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        self._daemon("munged", "--foreground", f"--socket={self.folder}/munge.socket", *files)
        wait_until((self.folder / "munge.socket").exists, "munged", seconds=20)
        self._daemon("slurmctld", "-D")
        for node in ("n1", "n2"):
            (self.folder / f"spool-{node}").mkdir()
            self._daemon("slurmd", "-D", "-N", node, "-d", self._program("slurmstepd"))
        self._stack.callback(self.drain)
        wait_until(lambda: self.call("sinfo", "-hN", "-o%T").split().count("idle") == 2, "nodes")

    def call(self, *command):
        env = os.environ | self.env
        return subprocess.run(command, env=env, capture_output=True, text=True).stdout

    def drain(self):
        if jobs := self.call("squeue", "--noheader", "--format=%i").split():
            self.call("scancel", *jobs)
        wait_until(lambda: not self.call("squeue", "--noheader"), "the last jobs")

    def listening_addresses(self):
        found = []
        for table in Path("/proc/net").glob("tcp*"):
            for fields in map(str.split, table.read_text().splitlines()[1:]):
                address, port = fields[1].split(":")
                if fields[3] == "0A" and int(port, 16) in self.ports:
                    found.append(ipaddress.ip_address(bytes.fromhex(address)[::-1]))
        return found

    @staticmethod
    def _program(name):
        """Debian 12 adds -wlm to the daemons' names."""
        return next(SLURM.glob(f"usr/sbin/{name}*"))

    def _daemon(self, name, *words):
        with (self.folder / "daemons.log").open("a") as log:
            process = subprocess.Popen(
                [*self._prefix, self._program(name), *words],
                env=os.environ | self.env,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._stack.callback(process.wait)
        self._stack.callback(process.terminate)


@contextlib.contextmanager
def running_cluster():
    assert SLURM.is_dir(), "run `make test-fleet`, which provides Slurm"
    with contextlib.ExitStack() as stack:
        # Not under pytest's folder: munged wants a short path that everyone can enter.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bytelab-slurm-")))
        folder.chmod(0o755)
        cluster = Cluster(folder, stack)
        try:
            cluster.start()
        except AssertionError as error:
            error.add_note((folder / "daemons.log").read_text()[-4000:])
            raise
        yield cluster
