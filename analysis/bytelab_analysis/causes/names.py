"""Shortens the names of C++, Rust and Go functions to what a person would call them."""

import re

_LONGEST = 56
_OPERATOR = re.compile(r"\boperator(<=>|<<=?|>>=?|<=?|>=?|->\*?|\(\))")
_GENERICS = re.compile(r"(?<=[\w}\0]) ?<[^<>]*>|::<(?!impl )[^<>]*>")
# Rust names a method after its type: <Type as Trait>::method, or module::<impl Trait for Type>.
_RUST_TYPE = re.compile(r"(?<![\w}\0])<(?:impl (?:[^<>]*? for )?)?([^<>]*?)(?: as [^<>]*)?>")
_PARAMETERS = re.compile(r"(?<!\.)\([^()]*\)( const)?")  # but not Go's .(*Type).Method
_CLUTTER = re.compile(r"\(anonymous namespace\)::|\[abi:\w+\]|::__(cxx11|1)\b|\[go\.shape.*\]")
_GO_IMPORT_PATH = re.compile(r"^(?:[\w.~%-]+/)+(?=[\w%-]+\.)")
_LIBC_ALIAS = re.compile(r"^(__GI_)?_*(libc_|c(?=free$))?")
_LIBC_VARIANT = re.compile(r"_(sse\d|ssse3|avx|evex|erms|fma|sve|asimd|generic)\w*$")


def library_name(name: str) -> str:
    """`__GI___libc_write` is `write`, and `__memmove_avx_unaligned_erms` is `memmove`."""
    return short_name(_LIBC_VARIANT.sub("", _LIBC_ALIAS.sub("", name)) or name)


def short_name(name: str) -> str:
    """Instances of one template get one name, and so are counted together."""
    operators = _OPERATOR.findall(name)
    text = _OPERATOR.sub("operator\0", _CLUTTER.sub("", name)).replace("->", "to")
    longer = ""
    while text != longer:
        longer = text
        if (text := _GENERICS.sub("", text)) == longer:
            text = _PARAMETERS.sub("", _RUST_TYPE.sub(r"\1", text))
    for operator in operators:
        text = text.replace("\0", operator, 1)
    text = _GO_IMPORT_PATH.sub("", text).strip() or name
    while len(text) > _LONGEST and text.count("::") > 1:
        text = text.partition("::")[2]
    return text if len(text) <= _LONGEST else f"...{text[3 - _LONGEST :]}"
