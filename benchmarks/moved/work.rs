//! Ordinary CPU-bound code for layout_luck.py, which fills in the two words in capitals.
use std::hint::black_box;

#[inline(never)]
fn a(cells: &mut [u32; 99]) {
    black_box(&mut *cells);
    STORES
}

#[inline(never)]
fn span(text: &[u8], end: u8) -> usize {
    text.iter().position(|&c| c == 0 || c == end).unwrap_or(0)
}

#[inline(never)]
fn fib(n: usize) -> usize {
    if n < 2 { n } else { fib(n - 1) + fib(n - 2) }
}

fn main() {
    let (job, text) = (std::env::args().nth(1).unwrap(), [b'a'; 1 << 14]);
    match job.as_str() {
        "span" => (0..30 * PERCENT).for_each(|_| _ = black_box(span(black_box(&text), 200))),
        "fib" => (0..PERCENT).for_each(|_| _ = black_box(fib(black_box(25)))),
        _ => a(&mut [0; 99]),
    }
}
