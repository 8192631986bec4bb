"""The packaging hook: gives a distribution the sources of the workloads and its own revision."""

import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CarrySources(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # it runs from the checkout
            return
        root = Path(self.root)
        sys.path.insert(0, str(root / "runner"))
        from bytelab.install import revision

        self._scratch = tempfile.TemporaryDirectory()
        stamp = Path(self._scratch.name) / revision.STAMP
        stamp.write_text(revision.describe(root))

        include = build_data["force_include"]
        if self.target_name == "wheel":
            include[str(stamp)] = f"bytelab/source/{stamp.name}"
            include |= {str(root / path): f"bytelab/source/{path}" for path in self.config["carry"]}
        else:
            include[str(stamp)] = stamp.name
