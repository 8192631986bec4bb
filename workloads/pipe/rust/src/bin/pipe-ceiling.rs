//! The ceiling with no system call: fill or copy a buffer that stays in cache.
//!
//! A compiler may drop an unused copy, or turn a copy of constants into a fill. So each operation
//! is a function of its own, which sees only opaque slices; and each pass changes a byte of the
//! input and requires that byte in the output.

use std::hint::black_box;
use std::time::{Duration, Instant};
use workload::memory::PAGE;
use workload::{counted, fail, fail_usage, pattern, skip, turns, Options, Record};

const HELP: &str = "Usage: pipe-ceiling [OPTIONS]

Fills or copies a buffer in cache, and reports how fast.

Options:
  --op fill|copy|rep-movsb|vector-copy   libc's memset or memcpy, rep movsb, or an AVX2 loop
  --size N        the size of each buffer, a multiple of 4K (default: 32K)
  --time N        milliseconds to run (default: 1000)
";
const PASSES_PER_CLOCK_READ: usize = 256;

type Operation = fn(&mut [u8], &[u8]);

#[no_mangle]
#[inline(never)]
fn ceiling_fill(destination: &mut [u8], source: &[u8]) {
    destination.fill(source[source.len() - 1]);
}

#[no_mangle]
#[inline(never)]
fn ceiling_copy(destination: &mut [u8], source: &[u8]) {
    destination.copy_from_slice(source);
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::asm;

    #[no_mangle]
    #[inline(never)]
    pub fn ceiling_rep_movsb(destination: &mut [u8], source: &[u8]) {
        assert_eq!(destination.len(), source.len());
        // SAFETY: two distinct slices of the length that is copied.
        unsafe {
            asm!("rep movsb", inout("rdi") destination.as_mut_ptr() => _,
                 inout("rsi") source.as_ptr() => _, inout("rcx") source.len() => _);
        }
    }

    /// In assembly, because the compiler turns the same loop of intrinsics into a call to memcpy.
    #[no_mangle]
    #[inline(never)]
    pub fn ceiling_vector_copy(destination: &mut [u8], source: &[u8]) {
        assert!(destination.len() == source.len() && source.len().is_multiple_of(64));
        assert!(!source.is_empty() && is_x86_feature_detected!("avx2"));
        // SAFETY: as asserted, the loop stays within both slices and the CPU has the instructions.
        unsafe {
            asm!("2:", "vmovdqu ymm0, [rsi + rax]", "vmovdqu ymm1, [rsi + rax + 32]",
                 "vmovdqu [rdi + rax], ymm0", "vmovdqu [rdi + rax + 32], ymm1",
                 "add rax, 64", "cmp rax, rdx", "jb 2b", "vzeroupper",
                 in("rdi") destination.as_mut_ptr(), in("rsi") source.as_ptr(),
                 in("rdx") source.len(), inout("rax") 0_usize => _, clobber_abi("C"));
        }
    }
}

fn operation(name: &str) -> Operation {
    match name {
        "fill" => ceiling_fill,
        "copy" => ceiling_copy,
        #[cfg(target_arch = "x86_64")]
        "rep-movsb" => x86::ceiling_rep_movsb,
        #[cfg(target_arch = "x86_64")]
        "vector-copy" if is_x86_feature_detected!("avx2") => x86::ceiling_vector_copy,
        _ => skip(format!("{name} needs an x86-64 CPU with AVX2")),
    }
}

/// Returns how many passes were made, and how long they took.
fn repeat(
    name: &str,
    operate: Operation,
    destination: &mut [u8],
    source: &mut [u8],
    limit: Duration,
) -> (u64, Duration) {
    let last = source.len() - 1;
    let (began, mut passes) = (Instant::now(), 0);
    while passes == 0 || began.elapsed() < limit {
        for pass in 0..PASSES_PER_CLOCK_READ {
            source[last] = pass as u8;
            operate(destination, source);
            if destination[last] != pass as u8 {
                fail(format!("{name} did not happen"));
            }
        }
        passes += PASSES_PER_CLOCK_READ as u64;
    }
    (passes, began.elapsed())
}

fn main() {
    let options = Options::parse(HELP);
    let name = options.choice("op", &["fill", "copy", "rep-movsb", "vector-copy"]);
    let size = options.size("size", 32 << 10) as usize;
    let limit = Duration::from_millis(options.size("time", 1000));
    if size == 0 || !size.is_multiple_of(PAGE) {
        fail_usage("--size must be a multiple of 4K");
    }
    let operate = black_box(operation(name));
    let mut storage = pattern(2 * size + PAGE);
    let start = storage.as_ptr().align_offset(PAGE);
    let (source, destination) = storage[start..start + 2 * size].split_at_mut(size);

    for turn in turns(limit) {
        repeat(name, operate, destination, source, turn.warm);
        let ((passes, elapsed), counts) =
            counted(|| repeat(name, operate, destination, source, turn.timed));
        let right = match name {
            "fill" => destination.iter().all(|byte| *byte == source[size - 1]),
            _ => destination == source,
        };
        if !right {
            fail(format!("{name} left wrong bytes"));
        }
        Record::timed(passes * size as u64, elapsed, passes)
            .counted(counts)
            .emit(&options);
    }
}
