//! What the Rust workloads share: options, records, turns, pipes, the byte pattern and the ways out.

mod counters;
pub mod memory;
mod options;
pub mod pipes;
mod record;
mod turns;

pub use counters::{counted, Counts};
pub use options::Options;
pub use record::Record;
pub use turns::{turns, Turn};

use std::fmt::Display;
use std::process::exit;

/// Byte i of the pattern is i modulo this, as in the C workloads.
pub const PATTERN_PERIOD: usize = 251;

pub fn pattern(length: usize) -> Vec<u8> {
    (0..length).map(|i| (i % PATTERN_PERIOD) as u8).collect()
}

/// CLOCK_MONOTONIC, which `Instant` keeps to itself, for `Record::began`.
pub fn now_ns() -> u64 {
    let mut now = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: it stores one timespec.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

fn leave(status: i32, message: impl Display) -> ! {
    let path = std::env::args().next().unwrap_or_default();
    eprintln!("{}: {message}", path.rsplit('/').next().unwrap_or_default());
    exit(status)
}

/// Exit 1: the work went wrong.
pub fn fail(message: impl Display) -> ! {
    leave(1, message)
}

/// Exit 2: the command line is wrong.
pub fn fail_usage(message: impl Display) -> ! {
    leave(2, message)
}

/// Exit 77: this cannot run here. Give the reason and the remedy.
pub fn skip(message: impl Display) -> ! {
    leave(77, message)
}
