"""The functions and instructions that differ between small objects, linked as vmlinux.o is."""

import platform
import subprocess

import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given, settings
from hypothesis import strategies as st

from bytelab.kernels.code import changes
from bytelab.kernels.code.changes import Change, changed_functions
from bytelab.kernels.code.elf_object import ElfObject
from bytelab.kernels.code.program import Program

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="kernels are x86-64")

GCC = ["gcc", "-O2", "-fno-pie", "-mcmodel=kernel", "-fno-toplevel-reorder", "-nostdlib", "-r"]


@pytest.fixture(scope="module")
def link(tmp_path_factory):
    def link(sources, suffix=".c"):
        folder = tmp_path_factory.mktemp("object")
        texts = [sources] if isinstance(sources, str) else sources
        names = [f"file{number}{suffix}" for number in range(len(texts))]
        for name, text in zip(names, texts, strict=True):
            (folder / name).write_text(text + "\n")
        subprocess.run([*GCC, "-o", "vmlinux.o", *names], cwd=folder, check=True)
        return folder / "vmlinux.o"

    return link


@pytest.fixture(scope="module")
def compare(link):
    return lambda before, after, suffix=".c": changed_functions(
        *(Program(link(sources, suffix).read_bytes()) for sources in (before, after))
    )


C = """
#define APART __attribute__((noipa))
void say(const char *), fail(void) __attribute__((cold));
static int flag, limit = 10;
static const int steps[] = {1, 5, 9};
static inline int twice(int x) { return 2 * x; }
static APART int first(int x) { return x + 1; }
static APART int second(int x) { return x + 2; }
/* here */
int calls(int x) { return first(x) * 3; }
int jumps(int x) { return second(x); }
int inlines(int x) { return twice(x); }
void greets(void) { say("hello"); say(__func__); }
void sets(void) { flag = 1; }
int tests(void) { return limit == 7; }
int looks_up(int x) { return steps[x]; }
int counts(void) { static int seen; return seen++; }
int splits(int x) { if (x > 9) { fail(); say("cold"); x = first(x); } return second(x) + x; }
void switches(int x) {
    switch (x) {
    case 0: say("a"); break; case 1: first(4); break; case 2: second(5); break;
    case 3: sets(); break; case 4: greets(); break; case 5: say("a"); break;
    }
}
void raises(void) { limit++; }
"""
INSERTED = """
static int more[40] = {1}, zeros[9];
int inserted(int x) {
    static int n;
    say(__func__); say("new"); asm(".skip 300, 0x90");
    return more[x]++ + zeros[n++]++;
}
"""


def test_nothing_counts_because_code_data_or_lines_moved(compare):
    assert compare(C, "\n\n" + C) == {}
    earlier_file = 'int other = 1; const char *more(void) { return "text"; }'
    moved = compare(C, [earlier_file, C.replace("/* here */", INSERTED)])
    assert set(moved) == {"inserted", "more"}
    assert moved["more"].before == []
    assert moved["more"].after[0][0] == 0


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("x + 1", "x + 7", {"first"}),
        ("2 * x", "5 * x", {"inlines"}),
        ("first(x) * 3", "second(x) * 3", {"calls"}),
        ('"hello"', '"hullo"', {"greets", "switches"}),
        ("flag = 1", "limit = 1", {"sets", "switches"}),
        ("limit = 10", "limit = 11", {"tests", "raises"}),
        ("{1, 5, 9}", "{1, 5, 8}", {"looks_up"}),
        ('"cold"', '"colder"', {"splits.cold"}),
        ('case 5: say("a")', "case 5: greets()", {"switches"}),
    ],
)
def test_a_change_names_only_the_functions_that_it_reaches(compare, old, new, changed):
    assert set(compare(C, C.replace(old, new))) == changed


def test_a_call_changes_when_another_function_takes_its_targets_place(compare):
    callees = [f"static __attribute__((noipa)) int {name}(void) {{ return 1; }}" for name in "ab"]
    caller = "int caller(void) {{ return {}() + 1; }} void *both[] = {{a, b}};"
    before = "".join(callees) + caller.format("a")
    assert set(compare(before, "".join(callees[::-1]) + caller.format("b"))) == {"caller"}


def test_static_functions_that_share_a_name_are_told_apart(compare):
    one, two, other = (
        f"static __attribute__((used)) int show(void) {{ return {n}; }}" for n in (1, 2, 3)
    )
    assert compare([one, two], ["", one, two]) == {}
    assert compare([one, two], [one, other]) == {"show": Change([(0, 5)], [(0, 5)])}
    assert compare([one, two], [one, other])["show"].which == ([False, True], [False, True])
    assert compare([one, two], [two]) == {"show": Change([(0, 6)], [])}


def assembly(body, name="f"):
    return f".text; .type {name}, @function; {name}: {body}; .size {name}, . - {name}\n"


def alternative(replacement, feature, bits=".long"):
    return assembly(
        f"""inc %eax; 1: nop; nop; nop; ret
        .pushsection .altinstr_replacement, "ax"; 2: {replacement}; 3:
        .section .altinstructions, "a"; .long 1b - ., 2b - .; {bits} {feature}; .byte 3, 3b - 2b
        .popsection"""
    )


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [
        ("inc %eax; inc %ebx; ret", "inc %eax; dec %ebx; ret", Change([(2, 4)], [(2, 4)])),
        ("jz 1f; inc %eax; 1: ret", "jz 1f; inc %eax; nop; nop; 1: ret", Change([], [(4, 6)])),
        ("jz 1f; cli; 1: sti; ret", "jz 1f; cli; sti; 1: ret", Change([(0, 2)], [(0, 2)])),
        ("jz 1f; cli; 1: ret", "jz 1f; cli; 1: sti; ret", Change([], [(3, 4)])),
        ("jz 1f; ret; 1: ret", "jz 1f; ret; int3; .p2align 4; .p2align 8, 0xcc; 1: ret", None),
        ("jz 1f; ret; 1: ret", "jz 1f; ret; 1: nop; ret", Change([], [(3, 4)])),
        ("lea 1f(%rip), %rax; ret; 1: ret", "lea 1f(%rip), %rax; ret; int3; 1: ret", None),
    ],
)
def test_the_changed_instructions_are_found(compare, before, after, change):
    assert compare(assembly(before), assembly(after), ".s") == ({"f": change} if change else {})


def test_a_cold_part_is_unchanged_when_the_place_that_it_returns_to_moves(compare):
    cold = '.section .text.unlikely, "ax"; f.cold: cli; jmp .Lback'
    before, after = (assembly(f"jz f.cold; {more} sti; .Lback: ret") for more in ("", "cld;"))
    assert compare(before + cold, after + cold, ".s") == {"f": Change([], [(6, 7)])}


def test_aliases_and_labels_have_the_names_that_kallsyms_lists_first(compare):
    code = "__copy: " + assembly("{0}; inner: {0}; ret", "copy")
    assert set(compare(code.format("cli"), code.format("sti"), ".s")) == {"copy", "inner"}


@pytest.mark.parametrize("bits", [".word", ".long"])  # before Linux 6.3, and since
@pytest.mark.parametrize(("replacement", "feature"), [("mfence", 1), ("lfence", 2)])
def test_a_changed_alternative_counts_at_its_site(compare, replacement, feature, bits):
    before, after = alternative("lfence", 1, bits), alternative(replacement, feature, bits)
    assert compare(before, after, ".s") == {"f": Change([(2, 3)], [(2, 3)])}


def test_a_function_too_large_to_diff_is_changed_as_a_whole(compare, monkeypatch):
    monkeypatch.setattr(changes, "_MOST_BYTES", 2)
    before, after = assembly("cli; cli; ret"), assembly("cli; sti; ret")
    assert compare(before, after, ".s") == {"f": Change([(0, 3)], [(0, 3)])}


ONE_BYTE = st.lists(st.sampled_from(["cli", "sti", "cld", "nop", "push %rax"]), max_size=12)


@settings(max_examples=15, deadline=None)
@given(ONE_BYTE, ONE_BYTE)
def test_what_is_not_called_changed_is_the_same_in_both(compare, before, after):
    sides = [*before, "ret"], [*after, "ret"]
    change = compare(*(assembly("; ".join(side)) for side in sides), ".s").get("f", Change([], []))
    kept = [
        [word for at, word in enumerate(side) if not any(a <= at < b for a, b in ranges)]
        for side, ranges in zip(sides, (change.before, change.after), strict=True)
    ]
    assert kept[0] == kept[1]
    assert (change == Change([], [])) == (before == after)


def test_an_object_is_read_as_pyelftools_reads_it(link):
    path = link(C)
    ours = ElfObject(path.read_bytes())
    with path.open("rb") as file:
        theirs = ELFFile(file)
        assert [s.name for s in ours.sections] == [s.name for s in theirs.iter_sections()]
        symbols = theirs.get_section_by_name(".symtab").iter_symbols()
        assert [s[2:4] for s in ours.symbols] == [(s["st_value"], s["st_size"]) for s in symbols]
        rows = theirs.get_section_by_name(".rela.text").iter_relocations()
        expected = [(r["r_offset"], r["r_info_type"], r["r_info_sym"], r["r_addend"]) for r in rows]
    assert next(s for s in ours.sections if s.name == ".text").relocations.tolist() == sorted(
        expected
    )
