//! Times `copy_from_slice` at each size and offset.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::hint::black_box;
use std::time::{Duration, Instant};
use workload::memory::PAGE;
use workload::{counted, fail, fail_usage, now_ns, pattern, turns, Options, Record};

const HELP: &str = "Usage: memcpy-rs [OPTIONS]

Times Rust's copy_from_slice, with a length that the compiler cannot know. An option with
several values is a coordinate of the records.

Options:
  --size LIST     bytes a copy, such as 64,4K (default: 4K)
  --src LIST      offsets of the source in its page (default: 0)
  --dst LIST      offsets of the destination in its page (default: 0)
  --time N        milliseconds, shared among the points (default: 100)
  --seed N        decides the order of the points (default: 0)
  --check         check random copies instead";

const MAX_SIZE: u64 = 1 << 30;
const MAX_POINTS: usize = 100_000;
const AXES: [&str; 3] = ["size", "src", "dst"];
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

/// From the page in which the source begins to that of the destination.
fn gap(size: usize) -> usize {
    size.next_multiple_of(PAGE) + 2 * PAGE
}

/// `arena` begins a page, and `source` is the longest pattern that is needed.
#[inline(never)] // so that a profile names it
fn measure(arena: &mut [u8], source: &[u8], point: [usize; 3], budget: Duration) -> Record {
    let [size, src_offset, dst_offset] = point;
    let (src, dst) = arena.split_at_mut(gap(size));
    let (src, dst) = (
        &mut src[src_offset..][..size],
        &mut dst[dst_offset..][..size],
    );
    src.copy_from_slice(&source[..size]);
    dst.fill(UNWRITTEN);

    let mut count = 1;
    while elapsed(dst, src, count) < budget / BATCHES {
        count *= 2;
    }
    let (mut total, mut ops) = (Duration::ZERO, 0);
    let (start_ns, counts) = counted(|| {
        let start_ns = now_ns();
        while total <= budget {
            total += elapsed(dst, src, count);
            ops += count;
        }
        start_ns
    });
    if dst != src {
        fail(format!("wrong bytes in a copy of {size}"));
    }
    Record::timed(ops * size as u64, total, ops)
        .counted(counts)
        .began(start_ns)
        .fact(
            "distance",
            (dst.as_ptr() as usize).wrapping_sub(src.as_ptr() as usize) % PAGE,
        )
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
    let (sizes, time) = (options.sizes("size", "4K"), options.size("time", 100));
    if time == 0 || sizes.iter().any(|size| !(1..=MAX_SIZE).contains(size)) {
        fail_usage("--size must be from 1 to 1G, and --time above 0");
    }
    let (srcs, dsts) = (options.sizes("src", "0"), options.sizes("dst", "0"));
    if srcs
        .iter()
        .chain(&dsts)
        .any(|offset| *offset >= PAGE as u64)
    {
        fail_usage(format!("--src and --dst must be from 0 to {}", PAGE - 1));
    }
    let counts = [sizes.len(), srcs.len(), dsts.len()];
    if counts.iter().product::<usize>() > MAX_POINTS {
        fail_usage(format!("over {MAX_POINTS} points; split the sweep"));
    }
    let mut points = Vec::new();
    for size in &sizes {
        for src in &srcs {
            points.extend(
                dsts.iter()
                    .map(|dst| [*size, *src, *dst].map(|n| n as usize)),
            );
        }
    }
    let largest = sizes.iter().copied().max().unwrap_or(1) as usize;
    let source = pattern(largest);
    // Filling it faults in the pages around both buffers too.
    let mut storage = vec![UNWRITTEN; 2 * PAGE + 2 * gap(largest)];
    let lead = PAGE + storage.as_ptr().align_offset(PAGE);
    let arena = &mut storage[lead..];
    for (number, turn) in turns(Duration::from_millis(time)).enumerate() {
        points.sort_by_key(|point| scramble((seed, number, *point)));
        measure(arena, &source, [largest.min(PAGE), 0, 0], turn.warm);
        let budget = turn.timed / points.len() as u32;
        let measure_point = |point: &[usize; 3]| {
            let varied = (0..AXES.len()).filter(|axis| counts[*axis] > 1);
            let record = measure(arena, &source, *point, budget);
            varied.fold(record, |record, axis| record.point(AXES[axis], point[axis]))
        };
        let records: Vec<Record> = points.iter().map(measure_point).collect();
        records.into_iter().for_each(|record| record.emit(&options));
    }
}
