"""Brings the files of a user's command to the NUMA node on which the command is timed.

A file stays cached on the node of whichever CPU first read or wrote it. Of two commands that are
pinned alike, one could otherwise read near memory in every round, and the other far memory.
"""

import contextlib
import os
import stat
from collections.abc import Callable, Iterator
from dataclasses import replace

from bytelab.execute.footprints.watching import Sighting
from bytelab.execute.processes.launch import Launch
from bytelab.host.placement import Placer
from bytelab.host.topology import nodes_with_memory


class Locality:
    """Remembers where it has put each file, so that it moves one again only once that changes."""

    def __init__(self, notify: Callable[[str], None]) -> None:
        self._notify, self._nodes = notify, nodes_with_memory()
        self._moved: dict[str, tuple[int, int]] = {}  # the node, and the time of the last change

    def arranged(self, launch: Launch, placer: Placer, sighting: Sighting | None) -> Launch:
        """A command that may use several nodes has no near memory, and is left as it is."""
        if not sighting:
            return launch
        if placer.isolated(stage.cpus[0] for stage in launch.stages if stage.cpus[1:]):
            self._notify(
                "the scheduler spreads nothing over isolated CPUs, so a command's threads and "
                "children all stay on its first; give --cpus others, unless it pins them itself"
            )
        node, *others = placer.nodes(cpu for stage in launch.stages for cpu in stage.cpus)
        if others or len(self._nodes) < 2 or node not in self._nodes:
            return launch

        @contextlib.contextmanager
        def setting() -> Iterator[None]:
            with launch.setting():  # it may make the files afresh
                for path in sighting.command.read | sighting.command.code:
                    self._bring(path, node)
                yield

        return replace(launch, setting=setting)

    def _bring(self, path: str, node: int) -> None:
        from bytelab.host.page_cache import move_cached_pages  # ctypes is slow to import

        try:
            status = os.stat(path)
            state = node, status.st_ctime_ns
            if self._moved.get(path) != state and _is_movable(path, status):
                self._moved[path] = state
                move_cached_pages(path, node)
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            self._notify(
                f"a command's files could not be moved to NUMA node {node} ({error.strerror}), so "
                f"it may read far memory; make them under `numactl --preferred {node}`"
            )


def _is_movable(path: str, status: os.stat_result) -> bool:
    """The kernel tells which pages are cached only to a file's owner, or to one who may write."""
    is_stored = stat.S_ISREG(status.st_mode) and status.st_blocks > 0  # unlike those of /sys
    return is_stored and (status.st_uid == os.geteuid() or os.access(path, os.W_OK))
