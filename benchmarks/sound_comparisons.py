"""How often does a sound comparison of real programs get a doubt? At most 1 in 40 should.

It needs gzip, git, sqlite3, Go's gofmt, rustfmt and Redis. Several of the commands write files or
change a server's state, as real ones do, but none gets slower from run to run.
"""

import argparse
import json
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from bytelab.install import lab

TOOLS = ("gzip", "git", "sqlite3", "gofmt", "rustfmt", "redis-server", "redis-benchmark")
ROWS = (
    "with recursive n(i) as (select 1 union all select i+1 from n where i < 50000) select i from n"
)
INPUTS = f"""
cat source/docs/*.md source/runner/bytelab/*.py >text
sqlite3 db 'create table t as {ROWS}; create table u(i)'
cp "$(go env GOROOT)/src/net/http/server.go" server.go
cat source/workloads/pipe/rust/src/bin/pipe-ceiling.rs >main.rs
"""


def comparisons(port: int) -> dict[str, list[str]]:
    """The words that follow `measure`."""
    client, python = f"redis-benchmark -h 127.0.0.1 -p {port} -q -n 3000 -c 4", sys.executable
    server = f"redis-server --bind 127.0.0.1 --port {port} --save '' >/dev/null & sleep 0.3"
    rewrite = "delete from u; insert into u select i from t"
    return {
        "gzip": ["gzip -kf -6 text", "gzip -c -9 text"],
        "sort": ["sort -o sorted text text text", "sort -u text text text"],
        "git": ["git -C source log -p -5", "git -C source status"],
        "sqlite3": [f"sqlite3 db '{rewrite}'", f"sqlite3 db '{rewrite} order by -i'"],
        "Python": [
            f"{python} -m tokenize source/runner/bytelab/plan.py",
            f"{python} -m ast source/runner/bytelab/plan.py",
        ],
        "Go": ["gofmt server.go", "gofmt -s server.go"],
        "Rust": ["rustfmt --check main.rs", "rustfmt --emit stdout main.rs"],
        "a client": ["--setup", server, f"{client} -t set", f"{client} -t get"],
    }


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=5, help="of each program")
    given, options = parser.parse_known_args()
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        sys.exit(f"install {', '.join(missing)}")
    doubted = total = 0
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            ["git", "clone", "--quiet", lab.source_root(), Path(folder, "source")], check=True
        )
        subprocess.run(["bash", "-ec", INPUTS], cwd=folder, check=True)
        for name, words in [*comparisons(free_port()).items()] * given.tries:
            command = [sys.executable, "-m", "bytelab", "measure", "--json", *options, *words]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if done.returncode:
                sys.exit(done.stderr)
            [found] = [c for c in json.loads(done.stdout)["comparisons"] if c["kind"] == "baseline"]
            print(
                f"{name}: {found['verdict']} in {found['rounds']} rounds", found["note"], flush=True
            )
            doubted, total = doubted + bool(found["doubts"]), total + 1
    print(f"{doubted} of {total} had a doubt")
    return int(40 * doubted > total)


if __name__ == "__main__":
    sys.exit(main())
