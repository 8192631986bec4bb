"""QEMU's control socket, through which the host starts a guest's vCPUs and sees where they are."""

import json
import re
import socket
from typing import Any

START_S = 60
_HUNG_S = 2


class Monitor:
    """Its methods raise OSError or EOFError if QEMU does not answer."""

    def __init__(self, line: socket.socket) -> None:
        self._line, self._answers = line, line.makefile("rb")

    def close(self) -> None:
        self._answers.close()
        self._line.close()

    def vcpu_threads(self) -> list[int]:
        """Waits until QEMU has made the machine. Returns the host thread of each vCPU."""
        self._line.settimeout(START_S)
        self._execute("qmp_capabilities")
        return [vcpu["thread-id"] for vcpu in self._execute("query-cpus-fast")]

    def start(self) -> None:
        self._execute("cont")

    def whereabouts(self) -> list[str]:
        """Each vCPU's instruction pointer and state. Other registers could hold a user's data."""
        self._line.settimeout(_HUNG_S)
        dump = self._execute("human-monitor-command", {"command-line": "info registers -a"})
        places = re.findall(r"^[ER]IP=[^\r\n]*", dump, re.MULTILINE)
        return [f"vCPU {number}: {place}" for number, place in enumerate(places)]

    def _execute(self, command: str, arguments: dict[str, str] | None = None) -> Any:
        self._line.sendall(json.dumps({"execute": command, "arguments": arguments or {}}).encode())
        for line in self._answers:
            if "return" in (answer := json.loads(line)):
                return answer["return"]
        raise EOFError
