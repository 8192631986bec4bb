"""Interactive SVGs, drawn by inferno. They are the same bytes each time, and load nothing."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from bytelab_analysis.files.text import printable
from bytelab_analysis.perf.folded import clean_frame
from bytelab_analysis.profiles.load import Profile

_PROGRAM = "inferno-flamegraph"
_NARROWEST_PERCENT = 0.05
# Inferno's search is nearly invisible, throws on text that is no regular expression, and keeps its
# share after a zoom. On a phone its title covers the buttons.
_MENDS = rb"""<style>
#search, #unzoom { opacity: 1; font-weight: bold; fill: #00568a; text-decoration: underline; }
@media (max-width: 700px) { #title { display: none; } }
</style><script><![CDATA[
(() => {
  const searchOnce = search;
  let last;
  search = term => {
    try { RegExp(term); } catch { term = term.replace(/\W/g, "\\$&"); }
    searchOnce((last = term));
    if (searching) return;
    matchedtxt.classList.remove("hide");
    matchedtxt.firstChild.nodeValue = "No match";
  };
  const thenSearch = move => node => {
    move(node);
    if (searching) { reset_search(); search(last); }
  };
  zoom = thenSearch(zoom);
  unzoom = thenSearch(unzoom);
})();
]]></script>"""


class NoFlamegraph(Exception):
    """The message is the reason, with its remedy."""


def write_flamegraph(profile: Profile, path: Path, title: str, subtitle: str = "") -> None:
    """Kernel frames are orange. Raises NoFlamegraph."""
    options = ["--colors=java", "--deterministic", f"--countname={_unit(profile)}"]
    _draw(profile.stacks.folded(), path, title, subtitle, options)


def write_differential(
    before: Profile,
    after: Profile,
    path: Path,
    title: str,
    subtitle: str = "",
    earlier: bool = False,
) -> None:
    """Red where a function's own share grew, blue where it shrank. Raises NoFlamegraph.

    It has the shape of `after`, where stacks that vanished have no width. With `earlier` it has
    the shape of `before`, which shows them.
    """
    if before.event != after.event:
        raise NoFlamegraph(f"samples of {before.event} and of {after.event} cannot be compared")
    old, new = (after.stacks, before.stacks) if earlier else (before.stacks, after.stacks)
    scale = new.total / (old.total or 1)
    lines = [
        f"{';'.join(stack)} {round(old.weights.get(stack, 0) * scale)} {new.weights.get(stack, 0)}"
        for stack in sorted({*old.weights, *new.weights})
    ]
    _draw(lines, path, title, subtitle, [f"--countname={_unit(after)}", *["--negate"] * earlier])


def _unit(profile: Profile) -> str:
    return "ns" if profile.by_timer else clean_frame(profile.event or "samples")


def _find_inferno() -> str:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    folders = [Path(sys.executable).parent, os.environ.get("PATH", ""), cache / "bytelab/bin"]
    if found := shutil.which(_PROGRAM, path=os.pathsep.join(map(str, folders))):
        return found
    raise NoFlamegraph(f"{_PROGRAM} was not found; run `make setup`, or `cargo install inferno`")


def _draw(lines: list[str], path: Path, title: str, subtitle: str, options: list[str]) -> None:
    if not lines:
        raise NoFlamegraph("there are no stacks to draw")
    command = [_find_inferno(), f"--minwidth={_NARROWEST_PERCENT}", *options]
    for option, text in (("title", title), ("subtitle", subtitle)):
        if text:
            command.append(f"--{option}={printable(text[:200])}")
    try:
        done = subprocess.run(command, input="\n".join(lines).encode(), capture_output=True)
    except OSError as error:
        raise NoFlamegraph(f"{_PROGRAM} did not start: {error.strerror}") from error
    if done.returncode:
        raise NoFlamegraph(f"{_PROGRAM} failed: {done.stderr.decode(errors='replace')[-200:]}")
    path.parent.mkdir(parents=True, exist_ok=True)
    drawing, end, _ = done.stdout.rpartition(b"</svg>")
    path.write_bytes(drawing + _MENDS + end)
