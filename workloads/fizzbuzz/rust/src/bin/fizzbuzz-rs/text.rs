//! Batches of text. Numbers in a whole batch share all but their last five digits, and two batches
//! that are a multiple of three apart have their words in the same places. So a slot is formatted
//! once, and after that only the leading digits that change are stored.

use std::io::Write;
use std::ops::Range;

const BATCH_LINES: u64 = 100_000;
const SUFFIX_DIGITS: usize = 5;
const CYCLE_LINES: u64 = 15;
const CYCLE_NUMBERS: usize = 8;
/// Room for a batch of 20-digit numbers, in whole pages.
pub const SLOT_BYTES: usize = 338 << 12;

/// Cuts the lines into batches, none of which spans a change in the number of digits.
pub fn batches(lines: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let mut first = lines.start;
    std::iter::from_fn(move || {
        let wider = 10u64.checked_pow(digits(first) as u32).unwrap_or(u64::MAX);
        let whole = (first - first % BATCH_LINES).saturating_add(BATCH_LINES);
        let batch = first..wider.min(whole).min(lines.end);
        first = batch.end;
        Some(batch).filter(|batch| !batch.is_empty())
    })
}

fn digits(number: u64) -> usize {
    number.max(1).ilog10() as usize + 1
}

fn word(number: u64) -> Option<&'static str> {
    match (number % 3, number % 5) {
        (0, 0) => Some("FizzBuzz\n"),
        (0, _) => Some("Fizz\n"),
        (_, 0) => Some("Buzz\n"),
        _ => None,
    }
}

/// Memory for one batch at a time.
pub struct Slot {
    memory: &'static mut [u8],
    lines: Range<u64>,
    length: usize,
}

impl Slot {
    pub fn new(memory: &'static mut [u8]) -> Self {
        Self {
            memory,
            lines: 0..0,
            length: 0,
        }
    }

    pub fn text(&self) -> &[u8] {
        &self.memory[..self.length]
    }

    pub fn fill(&mut self, lines: Range<u64>) {
        let whole = |lines: &Range<u64>| lines.end - lines.start == BATCH_LINES;
        let (old, new) = (self.lines.start, lines.start);
        if whole(&self.lines) && whole(&lines) && old % 3 == new % 3 && digits(old) == digits(new) {
            self.restamp(old, new);
        } else {
            self.format(lines.clone());
        }
        self.lines = lines;
    }

    fn format(&mut self, lines: Range<u64>) {
        let mut rest = &mut self.memory[..];
        for number in lines {
            match word(number) {
                Some(word) => rest.write_all(word.as_bytes()),
                None => writeln!(rest, "{number}"),
            }
            .expect("a slot holds any batch");
        }
        let unused = rest.len();
        self.length = self.memory.len() - unused;
    }

    /// Stores the leading digits that differ, two to a store.
    fn restamp(&mut self, old: u64, new: u64) {
        let (mut starts, mut found, mut period) = ([0; CYCLE_NUMBERS], 0, 0);
        for number in new..new + CYCLE_LINES {
            if word(number).is_none() {
                starts[found] = period;
                found += 1;
            }
            period += word(number).map_or(digits(new) + 1, str::len);
        }
        let text = &mut self.memory[..self.length];
        let mut place = digits(new) - SUFFIX_DIGITS;
        let (mut old, mut new) = (old / BATCH_LINES, new / BATCH_LINES);
        let digit = |number: u64| b'0' + (number % 10) as u8;
        while old / 10 != new / 10 {
            place -= 2;
            stamp(
                text,
                period,
                starts.map(|at| at + place),
                [digit(new / 10), digit(new)],
            );
            (old, new) = (old / 100, new / 100);
        }
        if old != new {
            stamp(text, period, starts.map(|at| at + place - 1), [digit(new)]);
        }
    }
}

/// The hot loop: one store for each number.
#[inline(never)]
fn stamp<const N: usize>(
    text: &mut [u8],
    period: usize,
    places: [usize; CYCLE_NUMBERS],
    digits: [u8; N],
) {
    let last = period - N;
    let places = places.map(|place| place.min(last));
    let mut cycles = text.chunks_exact_mut(period);
    for cycle in &mut cycles {
        for place in places {
            // SAFETY: no place is after `last`, and a cycle is `period` bytes.
            unsafe { cycle.get_unchecked_mut(place..place + N) }.copy_from_slice(&digits);
        }
    }
    let rest = cycles.into_remainder();
    for place in places {
        if let Some(bytes) = rest.get_mut(place..place + N) {
            bytes.copy_from_slice(&digits);
        }
    }
}
