"""Callers and copies are found in AArch64 code. tests/machines/test_aarch64.py runs such code."""

import shutil
import subprocess

import pytest

from bytelab.explain.copying import is_aarch64_copy
from bytelab.symbols.binaries import Binary
from bytelab.symbols.symtab import SymbolTable
from bytelab.symbols.unwinding import Unwinding

COMPILER = "aarch64-linux-gnu-gcc"
FRAMES = """\
.globl entered
entered: .cfi_startproc
    paciasp; .cfi_negate_ra_state
    stp x29, x30, [sp, -48]!; .cfi_def_cfa_offset 48; .cfi_offset 29, -48; .cfi_offset 30, -40
pushed: mov x29, sp; .cfi_def_cfa_register 29
framed: ldp x29, x30, [sp], 48; .cfi_restore 30; .cfi_restore 29; .cfi_def_cfa sp, 0
popped: ret; .cfi_endproc
leaf: .cfi_startproc; ret; .cfi_endproc
"""
PAIRS = "ldp x6, x7, [x1]; ldp x8, x9, [x1, #16]; stp x6, x7, [x3]; stp x8, x9, [x3, #16]"


@pytest.mark.skipif(not shutil.which(COMPILER), reason=f"needs {COMPILER}")
def test_the_return_address_is_in_the_link_register_unless_it_has_been_saved(tmp_path):
    words = [COMPILER, "-static", "-nostdlib", "-eentered", "-xassembler", "-o", "program", "-"]
    subprocess.run(words, input=FRAMES, text=True, cwd=tmp_path, check=True)
    binary = Binary(str(tmp_path / "program"))
    wanted = dict.fromkeys(("entered", "popped", "leaf"), Unwinding("sp", 0, None, None)) | {
        "pushed": Unwinding("sp", 48, -48, -40),
        "framed": Unwinding("bp", 48, -48, -40),
    }
    address_of = SymbolTable(binary.elf).address_of
    assert {label: binary.unwinding(address_of(label)) for label in wanted} == wanted


@pytest.mark.parametrize(
    ("code", "copies"),
    [
        ("cpyfm [x3]!, [x1]!, x2!", True),
        ("ldp q0, q1, [x1, #80]; stp q0, q1, [x3, #16]; subs x2, x2, #0x40; b.hi 0x10", True),
        ("ld1 {v0.16b, v1.16b}, [x1], #32; st1 {v0.16b, v1.16b}, [x0], #32", True),
        (PAIRS, True),
        (f"{PAIRS}; add w6, w6, w7", False),
        ("ldp q0, q1, [x1]; eor v0.16b, v0.16b, v2.16b; stp q0, q1, [x0]", False),
        ("ldp q0, q1, [x1]; stp q0, q1, [sp, #32]", False),
        ("stp q0, q0, [x3, #32]; stp q0, q0, [x3, #64]!", False),
        ("setm [x3]!, x2!, x1", False),
    ],
)
def test_a_copy_stores_what_it_loaded_unchanged(code, copies):
    assert is_aarch64_copy([], code.split("; ")) == copies
