//! The system calls on pipes that the standard library lacks.

use crate::{fail, fail_usage, skip};
use std::fs::File;
use std::io::{Error, Result};
use std::os::fd::{AsFd, AsRawFd};

/// Stdin or stdout with no buffer of its own. `Stdout` would scan all that it writes for newlines.
pub fn unbuffered(stream: impl AsFd) -> File {
    File::from(
        stream
            .as_fd()
            .try_clone_to_owned()
            .unwrap_or_else(|error| fail(error)),
    )
}

fn checked(result: impl TryInto<usize>) -> Result<usize> {
    result.try_into().map_err(|_| Error::last_os_error())
}

fn splice_flags(busy: bool) -> libc::c_uint {
    if busy {
        libc::SPLICE_F_NONBLOCK
    } else {
        0
    }
}

/// Sets the pipe's size unless `size` is 0, and returns what it then is.
pub fn pipe_size(pipe: &File, size: usize) -> Result<usize> {
    let command = if size == 0 {
        libc::F_GETPIPE_SZ
    } else {
        libc::F_SETPIPE_SZ
    };
    // SAFETY: neither command takes a pointer.
    checked(unsafe { libc::fcntl(pipe.as_raw_fd(), command, size) })
}

/// The same, for a workload that is about a pipe of just that size.
pub fn require_pipe_size(pipe: &File, size: usize) -> usize {
    if pipe_size(pipe, 0).is_err() {
        fail_usage("its stream is not a pipe");
    }
    if size > 1 << 30 || (size != 0 && !size.is_power_of_two()) {
        fail_usage("--pipe-size: the kernel grants only powers of two, up to 1G");
    }
    match pipe_size(pipe, size) {
        Ok(granted) if size == 0 || granted == size => granted,
        _ => skip(format!(
            "a pipe of {size} bytes was refused; `bytelab doctor` says why"
        )),
    }
}

/// How many bytes the pipe holds.
pub fn queued(pipe: &File) -> Result<usize> {
    let mut count: libc::c_int = 0;
    // SAFETY: FIONREAD stores one int.
    checked(unsafe { libc::ioctl(pipe.as_raw_fd(), libc::FIONREAD, &mut count) })?;
    Ok(count as usize)
}

/// Waits for `events`, or for at most `ms` unless that is -1. False if the other end has gone.
pub fn wait_for(pipe: &File, events: libc::c_short, ms: libc::c_int) -> bool {
    let mut wanted = libc::pollfd {
        fd: pipe.as_raw_fd(),
        events,
        revents: 0,
    };
    // SAFETY: there is one entry, as stated.
    unsafe { libc::poll(&mut wanted, 1, ms) };
    wanted.revents & libc::POLLERR == 0
}

pub fn set_nonblocking(pipe: &File) {
    // SAFETY: the command takes no pointer.
    unsafe { libc::fcntl(pipe.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK) };
}

/// Puts references to the pages of `bytes` in the pipe, so its reader sees later changes to them.
#[inline(never)] // libc keeps no frame, so a profile loses the function that calls it
pub fn vmsplice(pipe: &File, bytes: &[u8], busy: bool) -> Result<usize> {
    let vector = libc::iovec {
        iov_base: bytes.as_ptr().cast_mut().cast(),
        iov_len: bytes.len(),
    };
    // SAFETY: the vector describes `bytes`, which the kernel only reads from a pipe's writing end.
    checked(unsafe { libc::vmsplice(pipe.as_raw_fd(), &vector, 1, splice_flags(busy)) })
}

/// The other direction, in which the kernel copies.
#[inline(never)]
pub fn vmsplice_from(pipe: &File, buffer: &mut [u8], busy: bool) -> Result<usize> {
    let vector = libc::iovec {
        iov_base: buffer.as_mut_ptr().cast(),
        iov_len: buffer.len(),
    };
    // SAFETY: the vector describes `buffer`, which is ours to have written.
    checked(unsafe { libc::vmsplice(pipe.as_raw_fd(), &vector, 1, splice_flags(busy)) })
}

/// Moves bytes from the pipe to the start of `file`.
#[inline(never)]
pub fn splice(pipe: &File, file: &File, size: usize, busy: bool) -> Result<usize> {
    let (from, to, none) = (pipe.as_raw_fd(), file.as_raw_fd(), std::ptr::null_mut());
    // SAFETY: the one offset outlives the call.
    checked(unsafe { libc::splice(from, none, to, &mut 0, size, splice_flags(busy)) })
}

/// Skips if a policy forbids the call, and fails otherwise.
pub fn fail_splicing(call: &str, error: Error) -> ! {
    if matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOSYS)) {
        skip(format!(
            "{call} is refused here; allow it in the seccomp or container profile"
        ));
    }
    fail(format!("{call}: {error}"))
}

/// Counts the refusals of a busy end, and yields now and then in case the other shares its CPU.
#[derive(Default)]
pub struct Spinner(u32);

impl Spinner {
    pub fn refused(&mut self) {
        self.0 = (self.0 + 1) % 4096;
        if self.0 == 0 {
            std::thread::yield_now();
        }
    }
}
