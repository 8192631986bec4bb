//! The writing end of a pipe in Rust: plain `write_all`, or vmsplice.

use std::fs::File;
use std::io::{Error, ErrorKind, Result, Write};
use std::os::fd::{AsFd, AsRawFd};
use workload::{fail, fail_usage, pattern, skip, Options};

const HELP: &str = "Usage: pipe-write-rs [OPTIONS]

Writes one buffer to stdout until the reader leaves. Byte i of the buffer is i % 251.

Options:
  --via write|vmsplice   the system call (default: write)
  --buffer N      bytes offered in one call (default: 256K)
";
const PAGE: usize = 4096;

fn vmsplice_all(pipe: &File, mut rest: &[u8]) -> Result<()> {
    while !rest.is_empty() {
        let vector = libc::iovec {
            iov_base: rest.as_ptr().cast_mut().cast(),
            iov_len: rest.len(),
        };
        // SAFETY: the vector describes `rest`, which the kernel only reads and we never change.
        let lent = unsafe { libc::vmsplice(pipe.as_raw_fd(), &vector, 1, 0) };
        rest = &rest[usize::try_from(lent).map_err(|_| Error::last_os_error())?..];
    }
    Ok(())
}

fn pump(via: &str, buffer: &[u8]) -> Result<()> {
    // `Stdout` would scan every buffer for newlines.
    let mut pipe = File::from(std::io::stdout().as_fd().try_clone_to_owned()?);
    loop {
        match via {
            "write" => pipe.write_all(buffer)?,
            _ => vmsplice_all(&pipe, buffer)?,
        }
    }
}

fn main() {
    let options = Options::parse(HELP);
    let via = options.choice("via", &["write", "vmsplice"]);
    let size = options.size("buffer", 256 << 10) as usize;
    if size == 0 {
        fail_usage("--buffer must be above 0");
    }
    // Page-aligned like the C writer's, so that only the language differs. It is never freed:
    // the pipe may hold its pages after we are gone.
    let storage = vec![0; size + PAGE].leak();
    let start = storage.as_ptr().align_offset(PAGE);
    let buffer = &mut storage[start..start + size];
    buffer.copy_from_slice(&pattern(size));

    match pump(via, buffer) {
        Err(error) if matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOSYS)) => skip(
            format!("{via} is refused here; allow it in the seccomp or container profile"),
        ),
        Err(error) if error.kind() != ErrorKind::BrokenPipe => fail(format!("{via}: {error}")),
        _ => (),
    }
}
