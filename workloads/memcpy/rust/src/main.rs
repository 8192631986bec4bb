//! Times `copy_from_slice` between two buffers that both begin a page.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::hint::black_box;
use std::time::{Duration, Instant};
use workload::{counted, fail, fail_usage, pattern, turns, Options, Record};

const HELP: &str = "Usage: memcpy-rs [OPTIONS]

Times Rust's copy_from_slice, with a length that the compiler cannot know.

Options:
  --size LIST     bytes a copy, such as 64,4K (default: 4K)
  --time N        milliseconds, shared among the sizes (default: 100)
  --seed N        decides the order of the sizes (default: 0)
  --check         check random copies instead";

const PAGE: usize = 4096;
const MAX_SIZE: u64 = 1 << 30;
const BATCHES: u32 = 16;
const UNWRITTEN: u8 = 0xff;

fn scramble(value: impl Hash) -> usize {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish() as usize
}

fn elapsed(dst: &mut [u8], src: &[u8], count: u64) -> Duration {
    let start = Instant::now();
    for _ in 0..count {
        black_box(&mut *dst).copy_from_slice(src);
    }
    start.elapsed()
}

/// Where the destination begins, from the start of the source.
fn gap(size: usize) -> usize {
    size.next_multiple_of(PAGE) + 2 * PAGE
}

/// `arena` begins a page, and `source` is the longest pattern that is needed.
fn measure(arena: &mut [u8], source: &[u8], size: usize, budget: Duration) -> Record {
    let (src, dst) = arena.split_at_mut(gap(size));
    let (src, dst) = (&mut src[..size], &mut dst[..size]);
    src.copy_from_slice(&source[..size]);
    dst.fill(UNWRITTEN);

    let mut count = 1;
    while elapsed(dst, src, count) < budget / BATCHES {
        count *= 2;
    }
    let (mut total, mut ops) = (Duration::ZERO, 0);
    let ((), counts) = counted(|| {
        while total <= budget {
            total += elapsed(dst, src, count);
            ops += count;
        }
    });
    if dst != src {
        fail(format!("wrong bytes in a copy of {size}"));
    }
    Record::timed(ops * size as u64, total, ops)
        .counted(counts)
        .point("size", size)
}

/// Random slices arrive whole, and their surroundings stay as they were.
fn check(seed: u64) {
    const ROOM: usize = 1 << 15;
    let source = pattern(ROOM);
    for case in 0..500 {
        let draw = |what: &str, limit: usize| scramble((seed, case, what)) % limit;
        let size = draw("size", ROOM >> draw("scale", 12));
        let (src, dst) = (draw("src", ROOM - size + 1), draw("dst", ROOM - size + 1));
        let mut target = vec![UNWRITTEN; ROOM];
        let (wanted, untouched) = (&source[src..src + size], [UNWRITTEN; ROOM]);
        elapsed(&mut target[dst..dst + size], wanted, 1);
        if target != [&untouched[..dst], wanted, &untouched[dst + size..]].concat() {
            fail(format!(
                "wrong bytes in a copy of {size} from {src} to {dst}"
            ));
        }
    }
}

fn main() {
    let options = Options::parse(HELP);
    let seed = options.size("seed", 0);
    if options.flag("check") {
        return check(seed);
    }
    let (mut sizes, time) = (options.sizes("size", "4K"), options.size("time", 100));
    if time == 0 || sizes.iter().any(|size| !(1..=MAX_SIZE).contains(size)) {
        fail_usage("--size must be from 1 to 1G, and --time above 0");
    }
    let largest = sizes.iter().copied().max().unwrap_or(1) as usize;
    let source = pattern(largest);
    // Filling it faults in the pages around both buffers too.
    let mut storage = vec![UNWRITTEN; 2 * PAGE + 2 * gap(largest)];
    let lead = PAGE + storage.as_ptr().align_offset(PAGE);
    let arena = &mut storage[lead..];
    for (number, turn) in turns(Duration::from_millis(time)).enumerate() {
        sizes.sort_by_key(|size| scramble((seed, number, *size)));
        measure(arena, &source, largest.min(PAGE), turn.warm);
        let budget = turn.timed / sizes.len() as u32;
        let records: Vec<Record> = (sizes.iter())
            .map(|size| measure(arena, &source, *size as usize, budget))
            .collect();
        records.into_iter().for_each(|record| record.emit(&options));
    }
}
