//! Reads the hardware counters around a timed part, as workloads/common/counters.h does.

use std::fs::File;
use std::io::Read;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::time::Instant;

const WORDS: usize = 3; // the count, the time enabled, the time running
const EMPTY_PARTS: usize = 5;

/// What was counted in a timed part, for `Record::counted`. Empty unless the lab gave counters.
pub struct Counts(pub(crate) Vec<u64>);

/// Runs the timed part of one record.
pub fn counted<T>(work: impl FnOnce() -> T) -> (T, Counts) {
    let Ok(text) = std::env::var("BYTELAB_COUNTER_FDS") else {
        return (work(), Counts(Vec::new()));
    };
    let files: Vec<_> = (text.split(' ').filter_map(|fd| fd.parse::<u16>().ok()))
        // SAFETY: the descriptors are only borrowed; ManuallyDrop leaves them open.
        .map(|fd| ManuallyDrop::new(unsafe { File::from_raw_fd(fd.into()) }))
        .collect();
    let empty: Vec<_> = (0..EMPTY_PARTS).map(|_| around(&files, || ()).1).collect();
    let (result, mut numbers) = around(&files, work);
    for at in (2..numbers.len()).step_by(WORDS) {
        let of_reading = empty.iter().map(|part| part[at]).min().unwrap_or(0);
        numbers[at] = numbers[at].saturating_sub(of_reading);
    }
    (result, Counts(numbers))
}

/// The numbers are those of a record's `counters`.
fn around<T>(files: &[ManuallyDrop<File>], work: impl FnOnce() -> T) -> (T, Vec<u64>) {
    let mut readings = [(); 2].map(|()| vec![[0; 8 * WORDS]; files.len()]);
    read_all(files, &mut readings[0]);
    let began = Instant::now();
    let result = work();
    let ns = began.elapsed().as_nanos() as u64;
    read_all(files, &mut readings[1]);
    let [before, after] = readings.map(|each| each.concat());
    let word = |bytes: &[u8]| bytes.try_into().map_or(0, u64::from_ne_bytes);
    let gains =
        (after.chunks(8).zip(before.chunks(8))).map(|(a, b)| word(a).saturating_sub(word(b)));
    (result, [1, ns].into_iter().chain(gains).collect())
}

/// A counter that cannot be read stays at 0, which the lab does not take for a count.
fn read_all(files: &[ManuallyDrop<File>], into: &mut [[u8; 8 * WORDS]]) {
    for (file, bytes) in files.iter().zip(into) {
        let _ = (&**file).read_exact(bytes);
    }
}
