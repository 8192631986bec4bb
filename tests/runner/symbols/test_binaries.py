"""What is read from a program: its functions, lines, callers and language."""

import os
import platform
import random
import shutil
import subprocess

import pytest

from bytelab.install import lab
from bytelab.symbols.binaries import Binary, Frame
from bytelab.symbols.binutils import BinutilsError, disassemble_bytes
from bytelab.symbols.gotable import GoTable
from bytelab.symbols.symtab import SymbolTable
from bytelab.symbols.unwinding import Unwinding

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the code is x86-64's")

INLINING = """\
static inline __attribute__((always_inline)) void inner(void) { __asm__("mark: nop"); }
void outer(void) { inner(); }
int main(void) { outer(); }
"""
FRAMES = """\
.globl entered
entered: .cfi_startproc
    push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16
pushed: mov %rsp, %rbp; .cfi_def_cfa_register %rbp
framed: nop; .cfi_escape 0x2e, 16
with_arguments: nop; .cfi_def_cfa %r10, 0
realigned: nop; .cfi_escape 0x0f, 2, 0x77, 8
computed: ret; .cfi_endproc
uncovered: ret
"""
MANGLED = {
    "_ZN5space4workEi": "space::work(int)",
    "_Z5printRSo": "print(std::ostream&)",
    "_ZN5lines4main17h0123456789abcdefE": "lines::main",
    "_RNvCs1234567890a_5lines4main": "lines::main",
}


def build(folder, source, *flags):
    command = ["cc", *flags, "-o", folder / "program", "-"]
    subprocess.run(command, input=source, text=True, check=True)
    return str(folder / "program")


def address_of(path, label):
    return SymbolTable(Binary(path).elf).address_of(label)


def all_that_is_told(path, address):
    binary = Binary(str(path))
    return (
        binary.elf.address_of(0),
        binary.language,
        binary.functions([address]),
        binary.frames(address),
        binary.unwinding(address),
    )


def nothing(address):
    return None, "", {address: ""}, [Frame("")], None


@pytest.fixture
def program(tmp_path):
    return build(tmp_path, INLINING, "-g", "-xc")


@pytest.mark.parametrize("separate", [False, True])
def test_an_inlined_function_has_a_frame_wherever_the_debug_information_is(program, separate):
    mark = address_of(program, "mark")
    if separate:
        subprocess.run(["objcopy", "--only-keep-debug", program, f"{program}.debug"], check=True)
        subprocess.run(
            ["objcopy", "-S", f"--add-gnu-debuglink={program}.debug", program], check=True
        )
    frames = Binary(program).frames(mark)
    assert [(frame.function, frame.line) for frame in frames] == [("inner", 1), ("outer", 2)]


def test_a_stripped_program_does_not_name_code_after_the_nearest_symbol(tmp_path):
    path = build(tmp_path, INLINING, "-xc", "-Wl,--export-dynamic-symbol=outer")
    mark, main = address_of(path, "mark"), address_of(path, "main")
    assert Binary(path).functions([mark, main]) == {mark: "outer", main: "main"}
    subprocess.run(["strip", path], check=True)
    assert Binary(path).functions([mark, main]) == {mark: "outer", main: ""}


def test_the_names_of_cpp_and_rust_are_demangled(tmp_path):
    source = "".join(f"{name}: ret; .size {name}, 1\n" for name in MANGLED)
    path = build(tmp_path, source, "-shared", "-nostdlib", "-xassembler")
    wanted = {address_of(path, name): plain for name, plain in MANGLED.items()}
    assert Binary(path).functions(wanted) == wanted


def test_a_static_program_tells_the_way_to_the_caller_at_each_instruction(tmp_path):
    path = build(tmp_path, FRAMES, "-static", "-nostdlib", "-eentered", "-xassembler")
    wanted = {
        "entered": Unwinding("sp", 8, None, -8),
        "pushed": Unwinding("sp", 16, -16, -8),
        "framed": Unwinding("bp", 16, -16, -8),
        "with_arguments": Unwinding("bp", 16, -16, -8),
        "realigned": Unwinding("", 0, -16, -8),
        "computed": Unwinding("", 0, -16, -8),
        "uncovered": None,
    }
    assert {label: Binary(path).unwinding(address_of(path, label)) for label in wanted} == wanted


def test_without_binutils_there_are_functions_but_no_lines(program, monkeypatch):
    monkeypatch.setattr(lab, "tool_path", lambda: "")
    assert Binary(program).frames(address_of(program, "mark")) == [Frame("outer")]
    assert Binary(program).language == "C"


def test_a_file_that_is_not_a_whole_program_tells_nothing(program, tmp_path):
    mark, whole = address_of(program, "mark"), (tmp_path / "program").read_bytes()
    for content in (b"", b"#!/bin/sh\n", whole[:4], whole[:64], whole[: len(whole) // 2]):
        (tmp_path / "file").write_bytes(content)
        assert all_that_is_told(tmp_path / "file", mark) == nothing(mark)
    os.mkfifo(tmp_path / "fifo")
    for path in (tmp_path / "fifo", tmp_path / "missing", tmp_path, ""):
        assert all_that_is_told(path, mark) == nothing(mark)


def test_a_program_that_is_removed_after_its_headers_were_read_names_nothing(program):
    mark, binary = address_of(program, "mark"), Binary(program)
    os.unlink(program)
    assert (binary.frames(mark), binary.unwinding(mark)) == ([Frame("")], None)


@pytest.mark.parametrize("section", [".eh_frame", ".symtab", ".strtab", ".comment"])
def test_a_damaged_section_is_no_error(program, tmp_path, section):
    mark, whole = address_of(program, "mark"), (tmp_path / "program").read_bytes()
    offset, _, size = Binary(program).elf.sections[section]
    for seed in range(10):
        damaged, chance = bytearray(whole), random.Random(seed)
        for at in chance.sample(range(offset, offset + size), size // 8):
            damaged[at] = chance.randrange(256)
        (tmp_path / "file").write_bytes(damaged)
        assert all_that_is_told(tmp_path / "file", mark)[0] is not None


def test_a_go_table_that_is_cut_short_tells_nothing():
    if not (go := shutil.which("go")) or Binary(go).language != "Go":
        pytest.skip("there is no program in Go")
    elf = Binary(go).elf
    table, text = elf.section(".gopclntab"), elf.sections[".text"]
    last = text.address + text.size * 9 // 10
    assert GoTable(table, text.address).at(last)
    for length in (8, 100, len(table) // 2):
        assert GoTable(table[:length], text.address).at(last) == []


def test_bytes_are_disassembled_and_a_missing_objdump_is_named():
    code = bytes.fromhex("90f3a4")
    found = disassemble_bytes(code, lab.tool_path())
    assert [(offset, text[:8]) for offset, text in found] == [(0, "nop"), (1, "rep movs")]
    with pytest.raises(BinutilsError, match="objdump was not found; install binutils"):
        disassemble_bytes(code, "")
