"""Says which ordinary programs land in a band of distances."""

from bytelab_analysis.cliffs.model import PAGE, Band

_MALLOC_ALIGNMENT = 16
_BYTES_HEADER = 32  # what CPython puts before the contents of a bytes object


def who_suffers(operation: str, band: Band, malloc_offset: int | None, libc: str) -> str:
    """`malloc_offset` is where a large malloc was seen to land in its page."""
    kernel = operation.endswith(("read", "write"))
    # The other side is page-aligned: the kernel's pages, or a mapping.
    sign = -1 if operation.endswith("write") else 1
    victims = []
    if band.contains(0):
        victims.append("a page-aligned buffer" if kernel else "buffers at the same page offset")
    if malloc_offset is not None:
        for what, offset in (
            (f"a large malloc on {libc}", malloc_offset),
            ("a large Python bytes object", (malloc_offset + _BYTES_HEADER) % PAGE),
        ):
            if offset and band.contains(sign * offset):
                role = "" if kernel else ", filled from a page-aligned source"
                victims.append(f"{what}, at offset {offset}{role}")
            elif offset and not kernel and band.contains(-offset):
                victims.append(f"{what}, at offset {offset}, copied to a page-aligned buffer")

    slots = range(0, PAGE, _MALLOC_ALIGNMENT)
    if struck := sum(map(band.contains, slots)):
        victims.append(f"{struck} in {len(slots)} of the places where a small malloc can land")
    elif kernel:
        victims.append(
            f"a buffer or file position that is not a multiple of {_MALLOC_ALIGNMENT}, "
            "as after a header or a short transfer"
        )
    else:
        victims.append(
            f"copies between pointers that differ in alignment to {_MALLOC_ALIGNMENT} bytes, "
            "as when appending to a buffer"
        )
    return "; ".join(victims)
