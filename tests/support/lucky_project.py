"""Projects whose program states its own speed, which depends on where one function lies.

A run takes WORK, and half as much again if `hot` is in the second half of a 64-byte line. So layout
luck is exact, and the same on every CPU.
"""

from scratch import git
from stated_project import commit

_C = {
    "early.c": 'void early(void) { __asm__(".skip PAD"); }\n',
    "hot.c": "__attribute__((aligned(16))) int hot(void) { return WORK; }\n",
    "main.c": """#include <stdio.h>
#include <stdlib.h>
void early(void);
int hot(void);
void (*volatile used)(void) = early;
int main(void) {
    int ns = hot() * ((size_t)hot % 64 < 32 ? 2 : 3);
    dprintf(atoi(getenv("BYTELAB_REPORT_FD")), "{\\"bytes\\": 1, \\"ns\\": %d}\\n", ns);
}
""",
}
_MAKE = """program: main.o libparts.a
\t$(CC) -o $@ $^
libparts.a: early.o hot.o
\tar rcs $@ $^
%.o: %.c
\t$(CC) -c $< && echo $< >>$$BUILDS
"""
_CMAKE = """cmake_minimum_required(VERSION 3.13)
project(lucky C)
add_executable(program early.c hot.c main.c)
"""
_MESON = "project('lucky', 'c')\nexecutable('program', 'early.c', 'hot.c', 'main.c')\n"
_RUST = {
    "Cargo.toml": '[package]\nname = "program"\nversion = "0.1.0"\nedition = "2021"\n[workspace]\n',
    "src/main.rs": """use std::{fs::File, io::Write, os::fd::FromRawFd};
std::arch::global_asm!(".text", ".balign 16", ".skip PAD + 16", ".globl hot", "hot:", "ret");
extern "C" { fn hot(); }
fn main() {
    let ns = WORK * if std::hint::black_box(hot as *const () as usize) % 64 < 32 { 2 } else { 3 };
    let fd = std::env::var("BYTELAB_REPORT_FD").unwrap().parse().unwrap();
    writeln!(unsafe { File::from_raw_fd(fd) }, "{{\\"bytes\\": 1, \\"ns\\": {ns}}}").unwrap();
}
""",
}
_GO = {
    "go.mod": "module program\n\ngo 1.20\n",
    "main.go": """package main

import (
	"strconv"
	"syscall"
	"unsafe"
)

//go:noinline
func hot() {}

func main() {
	f := hot
	at := **(**int)(unsafe.Pointer(&f))
	ns := strconv.Itoa(WORK * (2 + at%64/32))
	syscall.Write(1, []byte(`{"bytes": 1, "ns": `+ns+`, "facts": {"at": `+strconv.Itoa(at)+"}}\\n"))
}
""",
}
_REPORT = "bash -c '{} >&\"$BYTELAB_REPORT_FD\"'"
# For each: its files, the command that builds it, and the one that runs it.
KINDS = {
    "cc": (_C, "cc -o program early.c hot.c main.c", "./program"),
    "make": (_C | {"Makefile": _MAKE}, "make", "./program"),
    "stripped copy": (_C, "cc -o a early.c hot.c main.c && strip -o program a", "./program"),
    "library": (
        _C,
        "cc -shared -o libhot.so early.c hot.c && cc -o program main.c -L. -lhot -Wl,-rpath,.",
        "./program",
    ),
    "once only": (_C, "mkdir out && cc -o out/program early.c hot.c main.c", "out/program"),
    "cmake": (_C | {"CMakeLists.txt": _CMAKE}, "cmake -B out && cmake --build out", "out/program"),
    "meson": (_C | {"meson.build": _MESON}, "meson setup out && ninja -C out", "out/program"),
    "cargo": (_RUST, "cargo build --offline", "target/debug/program"),
    "cargo run": (_RUST, "true", "cargo run --offline --quiet"),
    "go": (_GO, "go build", _REPORT.format("./program")),
    "go run": (_GO, "true", _REPORT.format("go run .")),
    "out of reach": (_C, "env -u COMPILER_PATH cc -o program early.c hot.c main.c", "./program"),
}


class LuckyProject:
    def __init__(self, folder, kind):
        self.folder, (self._files, self.build, self.run) = folder, KINDS[kind]
        self.options = ("--build", self.build, "--only", "bench.toml")
        (folder / "src").mkdir(parents=True)
        git(folder, "init", "--quiet", "--initial-branch", "main")
        (folder / "bench.toml").write_text(
            f"[[experiment]]\nname = 'lucky'\ntimer = 'self'\ncommand = '''{self.run}'''\n"
        )

    def commit(self, moved=False, work=1000):
        """`moved` puts `hot` 32 bytes later, which takes it to the other half of its line."""
        values = {"PAD": 1 + 32 * moved, "WORK": work}
        for name, template in self._files.items():
            text = template
            for word, value in values.items():
                text = text.replace(word, str(value))
            (self.folder / name).write_text(text)
        return commit(self.folder)
