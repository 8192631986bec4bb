//! The standard library with its default allocator, which is libc's malloc.

fn main() {
    fsread::read_with_std("fsread-rs", "std::fs");
}
