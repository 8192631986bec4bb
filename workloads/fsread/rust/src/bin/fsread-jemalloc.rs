//! The standard library with jemalloc. It links the system's library, since the crate that
//! bundles one would compile all of jemalloc before the lab's first run.

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::{c_int, c_void};

const MALLOCX_ZERO: c_int = 0x40;

// Only jemalloc has these, so no other allocator can answer in its place.
#[link(name = "jemalloc")]
extern "C" {
    fn mallocx(size: usize, flags: c_int) -> *mut c_void;
    fn dallocx(pointer: *mut c_void, flags: c_int);
}

/// MALLOCX_LG_ALIGN, left out where every allocation is aligned well enough.
fn alignment(layout: Layout) -> c_int {
    match layout.align() {
        ..=8 => 0,
        bytes => bytes.trailing_zeros() as c_int,
    }
}

struct Jemalloc;

// SAFETY: mallocx returns null or a block of the size and alignment asked for; dallocx frees it.
unsafe impl GlobalAlloc for Jemalloc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        mallocx(layout.size(), alignment(layout)).cast()
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        mallocx(layout.size(), alignment(layout) | MALLOCX_ZERO).cast()
    }

    unsafe fn dealloc(&self, pointer: *mut u8, _: Layout) {
        dallocx(pointer.cast(), 0);
    }
}

#[global_allocator]
static ALLOCATOR: Jemalloc = Jemalloc;

fn main() {
    fsread::read_with_std("fsread-jemalloc", "std::fs and jemalloc");
}
