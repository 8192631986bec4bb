"""A tree whose makefile only pretends to be Linux's, and builds in a fraction of a second.

| file in the tree | what the build does with it |
|---|---|
| `pipe.c` | compiles it to vmlinux.o; without an `image`, its text is the bzImage |
| `image`, `config` | copies them as the bzImage and its configuration |
| `dropped` | leaves these lines out of the configuration |
| `compile` | runs it last, as a shell script, with the folder of objects as its argument |
"""

import os
import shutil
from pathlib import Path

MAKEFILE = """\
alldefconfig:
\t(echo '# Linux/x86 6.12.7 Kernel Configuration'; grep -v -x -f dropped $(KCONFIG_ALLCONFIG)) \\
\t    > $(O)/.config
\ttest ! -e config || cp config $(O)/.config
vmlinux.o:
\t@echo '  CC      pipe.o'
\t@gcc -O2 -c -o $(O)/vmlinux.o $(CURDIR)/pipe.c
bzImage: vmlinux.o
\t@mkdir -p $(O)/arch/x86/boot
\t@cp $(firstword $(wildcard image) pipe.c) $(O)/arch/x86/boot/bzImage
\t@sh ./compile $(O)
"""


def returning(**values: int) -> str:
    """C for functions of these names, each of which returns its value."""
    return "".join(f"int {name}(void) {{ return {value}; }}\n" for name, value in values.items())


def fake_linux(
    tree: Path, code: str = "", image: Path | None = None, config: Path | None = None
) -> Path:
    """Writes the tree, or rewrites it with other `code`.

    Give a real kernel's `image` and `config` for a build that boots. A function of `code` that is
    new or removed then counts as run whenever the real one of that name is entered.
    """
    (tree / "arch/x86").mkdir(parents=True, exist_ok=True)
    for name in ("Kconfig", "arch/x86/Kconfig", "dropped", "compile"):
        (tree / name).touch()
    (tree / "Makefile").write_text(MAKEFILE)
    (tree / "pipe.c").write_text(code)
    for name, given in (("image", image), ("config", config)):
        if given:
            shutil.copyfile(given, tree / name)
    return tree


def use_private_cache(folder: Path, monkeypatch) -> None:
    """Keeps fake builds out of the real cache, and stands in for missing build tools."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
    monkeypatch.delenv("BYTELAB_FLAKE", raising=False)
    (tools := folder / "tools").mkdir()
    for tool in ("flex", "bison", "bc", "zstd"):
        if not shutil.which(tool):
            (tools / tool).write_text("#!/bin/sh\n")
            (tools / tool).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tools}:{os.environ['PATH']}")
