//! Buffers whose page size is known rather than hoped for, as in workloads/common/memory.h.

use crate::{fail, skip};
use std::io::Error;

pub const PAGE: usize = 4096;
pub const HUGE_PAGE: usize = 2 << 20;

/// Untouched memory that starts a huge page. It is never unmapped, as a pipe may hold its pages.
pub fn map_buffer(size: usize, huge: bool) -> &'static mut [u8] {
    let usable = size.next_multiple_of(HUGE_PAGE);
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the mapping is new, and the slice is the only reference to it.
    unsafe {
        let area = libc::mmap(
            std::ptr::null_mut(),
            usable + HUGE_PAGE,
            protection,
            flags,
            -1,
            0,
        );
        if area == libc::MAP_FAILED {
            skip(format!(
                "no memory for a buffer of {} MiB; free some or raise the limit",
                usable >> 20
            ));
        }
        let start = area
            .cast::<u8>()
            .add(area.cast::<u8>().align_offset(HUGE_PAGE));
        let advice = if huge {
            libc::MADV_HUGEPAGE
        } else {
            libc::MADV_NOHUGEPAGE
        };
        libc::madvise(start.cast(), usable, advice);
        std::slice::from_raw_parts_mut(start, size)
    }
}

/// Gives whole pages from `map_buffer` new memory. A pipe that holds the old keeps it, unchanged.
pub fn renew_pages(pages: &mut [u8]) {
    // SAFETY: the memory is private and anonymous, so this only turns it to zeros.
    if unsafe { libc::madvise(pages.as_mut_ptr().cast(), pages.len(), libc::MADV_DONTNEED) } != 0 {
        fail(format!("MADV_DONTNEED: {}", Error::last_os_error()));
    }
}

/// Skips unless the process has this many bytes in huge pages. Call it once they are touched.
pub fn require_huge(size: usize) {
    let smaps = std::fs::read_to_string("/proc/self/smaps").unwrap_or_else(|error| fail(error));
    let kib: usize = (smaps.split("\nSize:").skip(1))
        .filter(|mapping| mapping.contains(" hg"))
        .filter_map(|mapping| mapping.split_once("AnonHugePages:"))
        .filter_map(|(_, rest)| rest.split_whitespace().next()?.parse::<usize>().ok())
        .sum();
    if kib << 10 < size {
        skip("it got no transparent huge pages; `bytelab doctor` says why");
    }
}
