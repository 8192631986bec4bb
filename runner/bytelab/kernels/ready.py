"""Takes a kernel image that was built elsewhere into the cache, with its configuration."""

import subprocess
import zlib
from pathlib import Path

from bytelab.kernels.kconfig import parse_options
from bytelab_analysis.errors import InputError
from bytelab_analysis.files.text import read_text

_MAX_CONFIG = 4 << 20
# Offsets in a bzImage, from the x86 boot protocol.
_SETUP_SECTORS, _MAGIC, _PAYLOAD_OFFSET, _PAYLOAD_LENGTH = 0x1F1, 0x202, 0x248, 0x24C
_EMBEDDED = b"IKCFG_ST\x1f\x8b"


def read_config(path: Path) -> str:
    """A whole `.config`, or a fragment to apply over Kconfig's defaults."""
    if path.suffix == ".gz":
        raise InputError(f"{path}: it is compressed; give the output of `zcat {path}`")
    text = read_text(path, _MAX_CONFIG)
    if not parse_options(text):
        raise InputError(f"{path}: it sets no CONFIG_ option; give a kernel's .config")
    return text


def config_of(image: Path, given: Path | None) -> str:
    """The one inside the image is the truth; else the one given, or the one beside it in /boot."""
    content = image.read_bytes()
    if content[_MAGIC : _MAGIC + 4] != b"HdrS":
        raise InputError(f"{image}: not an x86 bzImage; give arch/x86/boot/bzImage or a vmlinuz")
    if embedded := _embedded_config(content):
        return embedded
    beside = image.with_name(image.name.replace("vmlinuz", "config", 1))
    if found := given or (beside if beside != image and beside.is_file() else None):
        return read_config(found)
    raise InputError(
        f"{image}: it holds no configuration (CONFIG_IKCONFIG); give its .config with --config"
    )


def _embedded_config(image: bytes) -> str:
    def number(at: int) -> int:
        return int.from_bytes(image[at : at + 4], "little")

    start = (image[_SETUP_SECTORS] + 1) * 512 + number(_PAYLOAD_OFFSET)
    payload = image[start : start + number(_PAYLOAD_LENGTH)]
    # zstd also reads gzip, xz and lz4. It complains of the size that follows the stream.
    try:
        kernel = subprocess.run(["zstd", "-dc"], input=payload, capture_output=True).stdout
    except FileNotFoundError:
        raise InputError("--image needs zstd; install the packages in ci/packages/vm.txt") from None
    if (at := kernel.find(_EMBEDDED)) < 0:
        return ""
    gzipped = kernel[at + len(b"IKCFG_ST") :]
    return zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(gzipped).decode(errors="replace")
