//! What anyone would write in Rust, once told that `println!` flushes every line.

use std::io::{stdout, BufWriter, ErrorKind, Result, Write};
use workload::{fail, Options};

const HELP: &str = "Usage: fizzbuzz-naive-rs [OPTIONS]

Writes FizzBuzz with writeln!, without end.

Options:
  --start N       the first number (default: 1)
";

fn fizzbuzz(mut out: impl Write, start: u64) -> Result<()> {
    (start..u64::MAX).try_for_each(|number| match (number % 3, number % 5) {
        (0, 0) => writeln!(out, "FizzBuzz"),
        (0, _) => writeln!(out, "Fizz"),
        (_, 0) => writeln!(out, "Buzz"),
        _ => writeln!(out, "{number}"),
    })
}

fn main() {
    let start = Options::parse(HELP).size("start", 1);
    match fizzbuzz(BufWriter::new(stdout().lock()), start) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => fail(format!("write: {error}")),
        _ => (),
    }
}
