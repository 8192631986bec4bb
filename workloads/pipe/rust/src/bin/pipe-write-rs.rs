//! The writing end of a pipe in Rust, for each rung of the ladder.

use std::fs::File;
use std::io::{stdout, Error, ErrorKind, Write};
use workload::memory::{map_buffer, require_huge, PAGE};
use workload::pipes::{self, Spinner};
use workload::{fail_usage, pattern, Options};

const HELP: &str = "Usage: pipe-write-rs [OPTIONS]

Writes to stdout, a pipe, until the reader leaves. Byte i of each buffer is i % 251.

Options:
  --via write|vmsplice   the system call (default: write)
  --buffer N      bytes offered in one call (default: 256K)
  --pipe-size N   the pipe's capacity (default: as it is)
  --layout one|separate   one buffer, or two in turn with a mapping each
  --offset N      a buffer starts this far into a page
  --huge          use transparent huge pages
  --busy          spin on a full pipe instead of sleeping
";

/// Returns the error that ended it.
#[inline(never)]
fn pump(mut pipe: &File, buffers: &[&[u8]], lends: bool, busy: bool) -> Error {
    let mut spinner = Spinner::default();
    loop {
        for mut rest in buffers.iter().copied() {
            while !rest.is_empty() {
                let sent = if lends {
                    pipes::vmsplice(pipe, rest, busy)
                } else {
                    pipe.write(rest)
                };
                match sent {
                    Ok(count) => rest = &rest[count..],
                    Err(error) if error.kind() == ErrorKind::WouldBlock => spinner.refused(),
                    Err(error) if error.kind() == ErrorKind::Interrupted => (),
                    Err(error) => return error,
                }
            }
        }
    }
}

fn main() {
    let options = Options::parse(HELP);
    let via = options.choice("via", &["write", "vmsplice"]);
    let count = if options.choice("layout", &["one", "separate"]) == "one" {
        1
    } else {
        2
    };
    let size = options.size("buffer", 256 << 10) as usize;
    let offset = options.size("offset", 0) as usize;
    let (huge, busy) = (options.flag("huge"), options.flag("busy"));
    if !(1..=1 << 30).contains(&size) || offset >= PAGE {
        fail_usage("--buffer must be from 1 to 1G, and --offset below 4096");
    }
    let pipe = pipes::unbuffered(stdout());
    pipes::require_pipe_size(&pipe, options.size("pipe-size", 0) as usize);
    if busy && via == "write" {
        pipes::set_nonblocking(&pipe);
    }
    let filled = |_| {
        let buffer = &mut map_buffer(offset + size, huge)[offset..];
        buffer.copy_from_slice(&pattern(size));
        &*buffer
    };
    let buffers: Vec<&[u8]> = (0..count).map(filled).collect();
    if huge {
        require_huge(count * size);
    }
    let error = pump(&pipe, &buffers, via == "vmsplice", busy);
    if error.kind() != ErrorKind::BrokenPipe {
        pipes::fail_splicing(via, error);
    }
}
