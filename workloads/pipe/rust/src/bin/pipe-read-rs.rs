//! The reading end of a pipe in Rust, for each rung of the ladder.

use std::fs::File;
use std::io::{stdin, ErrorKind, Read};
use std::os::fd::FromRawFd;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};
use workload::memory::map_buffer;
use workload::pipes::{self, Spinner};
use workload::{counted, fail, fail_usage, now_ns, turns, Options, Record, PATTERN_PERIOD};

const HELP: &str = "Usage: pipe-read-rs [OPTIONS]

Drains stdin, a pipe, until it ends or a limit is reached, and reports how fast.

Options:
  --via read|splice|vmsplice   copy into a buffer, splice to /dev/null unread, or copy by vmsplice
  --buffer N      bytes asked for in one call (default: 256K)
  --busy          spin on an empty pipe instead of sleeping
  --bytes N       stop after this many bytes
  --time N        stop after this many milliseconds
  --expect anything|pattern   check every byte, and fail on a wrong one; splice then goes to a file
  --period N      the pattern restarts after this many bytes: the writer's --buffer
";

#[derive(Clone, Copy, PartialEq)]
enum Via {
    Read,
    Splice,
    Vmsplice,
}

struct Reader {
    pipe: File,
    sink: File,
    via: Via,
    busy: bool,
    buffer: &'static mut [u8],
    period: Option<u64>, // of the pattern, if it is checked
    position: u64,
    limit: u64,
}

impl Reader {
    fn verify(&mut self, count: usize, period: u64) {
        let taken = &mut self.buffer[..count];
        if self.via == Via::Splice {
            (self.sink.read_exact_at(taken, 0)).unwrap_or_else(|error| fail(error));
        }
        for (at, byte) in (self.position..).zip(taken) {
            if u64::from(*byte) != at % period % PATTERN_PERIOD as u64 {
                fail(format!("wrong bytes: byte {at} of the stream is {byte}"));
            }
        }
    }

    /// Takes at least `least` bytes, and goes on until the deadline. False if the stream ended.
    #[inline(never)]
    fn drain(&mut self, least: u64, deadline: Option<Instant>) -> bool {
        let (enough, mut spinner) = (self.position + least, Spinner::default());
        while self.position < self.limit {
            let size = (self.limit - self.position).min(self.buffer.len() as u64) as usize;
            let taken = match self.via {
                Via::Read => self.pipe.read(&mut self.buffer[..size]),
                Via::Splice => pipes::splice(&self.pipe, &self.sink, size, self.busy),
                Via::Vmsplice => {
                    pipes::vmsplice_from(&self.pipe, &mut self.buffer[..size], self.busy)
                }
            };
            match taken {
                Ok(0) => return false,
                Ok(count) => {
                    if let Some(period) = self.period {
                        self.verify(count, period);
                    }
                    self.position += count as u64;
                    if self.position >= enough && deadline.is_some_and(|end| Instant::now() >= end)
                    {
                        break;
                    }
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => spinner.refused(),
                Err(error) if error.kind() == ErrorKind::Interrupted => (),
                Err(error) => pipes::fail_splicing("taking from the pipe", error),
            }
        }
        true
    }
}

fn open_sink(is_read_back: bool) -> File {
    if !is_read_back {
        return File::create("/dev/null").unwrap_or_else(|error| fail(error));
    }
    // SAFETY: the name is a C string, and the new descriptor has no other owner.
    match unsafe { libc::memfd_create(c"spliced".as_ptr(), 0) } {
        -1 => fail(format!("memfd_create: {}", std::io::Error::last_os_error())),
        fd => unsafe { File::from_raw_fd(fd) },
    }
}

fn main() {
    let options = Options::parse(HELP);
    let via = match options.choice("via", &["read", "splice", "vmsplice"]) {
        "read" => Via::Read,
        "splice" => Via::Splice,
        _ => Via::Vmsplice,
    };
    let size = options.size("buffer", 256 << 10) as usize;
    if !(1..=1 << 30).contains(&size) {
        fail_usage("--buffer must be from 1 to 1G");
    }
    let or_endless = |name| {
        Some(options.size(name, 0))
            .filter(|n| *n > 0)
            .unwrap_or(u64::MAX)
    };
    let checks = options.choice("expect", &["anything", "pattern"]) == "pattern";
    let mut reader = Reader {
        pipe: pipes::unbuffered(stdin()),
        sink: open_sink(checks),
        via,
        busy: options.flag("busy"),
        buffer: map_buffer(size, false),
        period: checks.then(|| or_endless("period")),
        position: 0,
        limit: or_endless("bytes"),
    };
    pipes::require_pipe_size(&reader.pipe, 0);
    reader.buffer.fill(1); // page faults happen here
                           // The clock starts after the first bytes, which keeps the writer's set-up out. poll() would
                           // take none, but after one poll the kernel wakes readers on every write.
    let time = Duration::from_millis(options.size("time", 0));
    if !time.is_zero() {
        reader.drain(1, Some(Instant::now()));
    }
    if reader.busy && via == Via::Read {
        pipes::set_nonblocking(&reader.pipe);
    }

    for turn in turns(time) {
        if !turn.warm.is_zero() {
            let backlog = pipes::queued(&reader.pipe).unwrap_or_else(|error| fail(error));
            reader.drain(backlog as u64 + 1, Some(Instant::now() + turn.warm));
        }
        let before = reader.position;
        let ((start_ns, finished, end_ns), counts) = counted(|| {
            let deadline = (!turn.timed.is_zero()).then(|| Instant::now() + turn.timed);
            (now_ns(), reader.drain(1, deadline), now_ns())
        });
        if !finished && (reader.limit != u64::MAX || !time.is_zero() || reader.position == 0) {
            fail(format!(
                "the stream ended early, after {} bytes",
                reader.position
            ));
        }
        let elapsed = Duration::from_nanos(end_ns - start_ns);
        let record = (Record::timed(reader.position - before, elapsed, 0).began(start_ns))
            .counted(counts)
            .fact("pipe_size", pipes::require_pipe_size(&reader.pipe, 0));
        if reader.busy {
            record.fact("spins", true)
        } else {
            record
        }
        .emit(&options);
    }
}
