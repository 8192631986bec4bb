//! Lets the lab keep a workload alive and time it in short turns, as workloads/common/turns.h does.

use crate::fail;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::FromRawFd;
use std::time::Duration;

/// Work untimed for `warm`, then timed for `timed`, and emit the records.
pub struct Turn {
    pub warm: Duration,
    pub timed: Duration,
}

/// The turns that the lab hands out. Run by hand, a workload has one, of length `alone`.
/// Call it once: the iterator owns the lab's socket.
pub fn turns(alone: Duration) -> impl Iterator<Item = Turn> {
    let mut channel = (std::env::var("BYTELAB_TURN_FD").ok())
        .and_then(|text| text.parse::<u16>().ok())
        // SAFETY: the lab passed this descriptor for this use alone.
        .map(|fd| BufReader::new(unsafe { File::from_raw_fd(fd.into()) }));
    let mut only = Some(Turn {
        warm: Duration::ZERO,
        timed: alone,
    });
    std::iter::from_fn(move || match &mut channel {
        Some(channel) => ask(channel),
        None => only.take(),
    })
}

fn ask(channel: &mut BufReader<File>) -> Option<Turn> {
    let mut line = String::new();
    let answer = (channel.get_mut().write_all(b"\n")).and_then(|()| channel.read_line(&mut line));
    if answer.unwrap_or_else(|error| fail(format!("waiting for a turn: {error}"))) == 0 {
        return None;
    }
    let mut times = (line.split_whitespace()).map(|word| word.parse().map(Duration::from_nanos));
    match (times.next(), times.next()) {
        (Some(Ok(warm)), Some(Ok(timed))) => Some(Turn { warm, timed }),
        _ => fail("a turn must be two numbers of nanoseconds"),
    }
}
