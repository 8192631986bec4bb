"""What a counted guest sees of itself. The same boot always sees the same, so it is kept."""

import base64
import contextlib
import hashlib
import json
import zlib
from functools import cached_property

import msgspec

from bytelab.kernels.store import store_dir
from bytelab.targets.counted.boot import Boot, Boots
from bytelab.targets.counted.profile import Symbols
from bytelab.targets.guest.facts import Facts, require_as_asked
from bytelab.targets.guest.qemu import counted_command, qemu_version
from bytelab_analysis.files.atomic import replacing


class Inspection:
    def __init__(self, boot: Boot, boots: Boots) -> None:
        self._boot, self._boots = boot, boots
        command = counted_command(boot.kernel, boots.machine, 0, 0, 0, 0, 0)
        key = hashlib.sha256(repr((command, qemu_version())).encode())
        for path in (boot.kernel.image, *sorted(boot.files.whole)):
            if path.suffix != ".pyc" and path.is_file():
                key.update(path.read_bytes())
        self._kept = store_dir() / "inspected" / f"{key.hexdigest()[:32]}.json"
        try:
            boot.results, boot.ended = [json.loads(self._kept.read_bytes())], True
        except (OSError, ValueError):
            boots.add(boot, self._keep)

    @cached_property
    def facts(self) -> Facts:
        """Raises GuestLost."""
        self._boots.wait_for(self._boot)
        if self._boot.lost:
            raise self._boot.lost
        facts = msgspec.convert(self._boot.results[0], Facts)
        require_as_asked(self._boot.kernel, facts)
        return facts

    @cached_property
    def symbols(self) -> Symbols:
        return Symbols(zlib.decompress(base64.b64decode(self.facts.kallsyms)).decode())

    def _keep(self, boot: Boot) -> None:
        with contextlib.suppress(OSError):  # the cache may be read-only, as under Nix
            if not boot.lost:
                self._kept.parent.mkdir(parents=True, exist_ok=True)
                with replacing(self._kept) as draft:
                    draft.write_text(json.dumps(boot.results[0]))
