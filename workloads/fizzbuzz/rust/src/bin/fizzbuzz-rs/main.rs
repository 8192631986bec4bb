//! FizzBuzz in Rust, fast: text is rewritten in place in a ring of slots, and sent by vmsplice.

mod output;
mod text;

use output::{Output, SPIN};
use std::collections::VecDeque;
use std::io::{ErrorKind, Result};
use std::ops::Range;
use std::sync::mpsc::{channel, Receiver};
use std::time::Instant;
use text::{batches, Slot, SLOT_BYTES};
use workload::memory::map_buffer;
use workload::pipes::fail_splicing;
use workload::{fail_usage, Options};

const HELP: &str = "Usage: fizzbuzz-rs [OPTIONS]

Writes FizzBuzz to stdout, as fast as Rust can.

Options:
  --mode safe|reuse|write   safe (default) is right through any consumer; reuse is the fastest,
                  but right only for a reader that copies or discards; write uses write()
  --start N       the first number, up to 2^63 (default: 1)
  --lines N       how many lines (default: no end)
  --threads N     with more than 1 (default), one sends and the others fill
";
const MAX_THREADS: u64 = 32;
/// Sent batches that are kept back from refilling, since the pipe may hold that many.
const KEPT_BACK: usize = 2;

fn ring(slots: usize) -> impl Iterator<Item = Slot> {
    map_buffer(slots * SLOT_BYTES, true)
        .chunks_exact_mut(SLOT_BYTES)
        .map(Slot::new)
}

fn alone(lines: Range<u64>, output: &mut Output) -> Result<()> {
    let mut ring: Vec<(Slot, u64)> = ring(KEPT_BACK + 1).map(|slot| (slot, 0)).collect();
    for (batch, index) in batches(lines).zip((0..ring.len()).cycle()) {
        let (slot, position) = &mut ring[index];
        output.await_taken(*position)?;
        slot.fill(batch);
        *position = output.send(slot.text())?;
    }
    Ok(())
}

/// A filler that slept would be woken on the sender's CPU, so it spins while orders come quickly.
fn receive<T>(orders: &Receiver<T>) -> Option<T> {
    let began = Instant::now();
    while began.elapsed() < SPIN {
        if let Ok(order) = orders.try_recv() {
            return Some(order);
        }
        std::hint::spin_loop();
    }
    orders.recv().ok()
}

/// Each slot travels to its filler with a batch, and comes back filled.
fn with_fillers(lines: Range<u64>, fillers: usize, output: &mut Output) -> Result<()> {
    std::thread::scope(|scope| {
        let start_filler = |_| {
            let (orders, ordered) = channel::<(Slot, Range<u64>)>();
            let (deliveries, delivered) = channel();
            scope.spawn(move || {
                std::iter::from_fn(|| receive(&ordered)).try_for_each(|(mut slot, batch)| {
                    slot.fill(batch);
                    deliveries.send(slot).ok()
                })
            });
            (orders, delivered)
        };
        let channels: Vec<_> = (0..fillers).map(start_filler).collect();
        let (mut batches, mut dealt) = (batches(lines), 0);
        let mut deal = |slot| {
            let batch = batches.next()?;
            dealt += 1;
            channels[(dealt - 1) % fillers].0.send((slot, batch)).ok()
        };
        let mut pending = ring(3 * fillers.max(2)).filter_map(&mut deal).count();
        let mut sent = VecDeque::new();
        for (_, delivered) in channels.iter().cycle() {
            if pending == 0 {
                break;
            }
            let slot: Slot = delivered.recv().expect("a filler outlives its orders");
            pending -= 1;
            sent.push_back((output.send(slot.text())?, slot));
            if sent.len() > KEPT_BACK {
                let (position, slot) = sent.pop_front().expect("it is not empty");
                output.await_taken(position)?;
                pending += usize::from(deal(slot).is_some());
            }
        }
        Ok(())
    })
}

fn main() {
    let options = Options::parse(HELP);
    let mode = options.choice("mode", &["safe", "reuse", "write"]);
    let (start, threads) = (options.size("start", 1), options.size("threads", 1));
    if start > 1 << 63 || !(1..=MAX_THREADS).contains(&threads) {
        fail_usage(format!(
            "--start must be at most 2^63, and --threads from 1 to {MAX_THREADS}"
        ));
    }
    let Some(end) = start.checked_add(options.size("lines", u64::MAX - start)) else {
        fail_usage("--lines: the last number must be below 2^64");
    };
    let mut output = Output::open(mode, threads == 1);
    let ended = match threads {
        1 => alone(start..end, &mut output),
        _ => with_fillers(start..end, threads as usize - 1, &mut output),
    };
    match ended {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => fail_splicing(output.call(), error),
        _ => (),
    }
}
