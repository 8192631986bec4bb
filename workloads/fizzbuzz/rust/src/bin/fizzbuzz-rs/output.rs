//! Stdout, and the three ways to send text to it.

use std::fs::File;
use std::io::{stdout, ErrorKind, Result, Write};
use std::time::{Duration, Instant};
use workload::memory::{map_buffer, renew_pages, HUGE_PAGE};
use workload::pipes;

const FRESH_BYTES: usize = 3 * HUGE_PAGE;
/// Waking from sleep takes longer than a quick reader does, so a wait begins by spinning.
pub const SPIN: Duration = Duration::from_micros(200);

enum Way {
    Write,
    Reuse,
    /// Text is copied to pages that are new, and never changed once they are lent.
    Fresh {
        pages: &'static mut [u8],
        used: usize,
    },
}

pub struct Output {
    pipe: Pipe,
    way: Way,
}

struct Pipe {
    file: File,
    spins: bool,
    sent: u64,
    taken: u64, // how much of the stream is known to have left the pipe
}

impl Pipe {
    fn send(&mut self, mut text: &[u8], lends: bool) -> Result<()> {
        let mut full_since = None;
        while !text.is_empty() {
            let sent = if lends {
                pipes::vmsplice(&self.file, text, self.spins)
            } else {
                self.file.write(text)
            };
            match sent {
                Ok(count) => {
                    text = &text[count..];
                    self.sent += count as u64;
                    full_since = None;
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.wait(&mut full_since, libc::POLLOUT, -1)?;
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => (),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Asking the pipe takes its lock, which the reader needs, so a microsecond passes in between.
    fn wait(&self, since: &mut Option<Instant>, events: libc::c_short, ms: i32) -> Result<()> {
        let now = Instant::now();
        if now - *since.get_or_insert(now) < SPIN {
            std::thread::yield_now();
            while self.spins && now.elapsed() < Duration::from_micros(1) {}
        } else if !pipes::wait_for(&self.file, events, ms) {
            return Err(ErrorKind::BrokenPipe.into());
        }
        Ok(())
    }

    fn ask(&mut self) -> Result<()> {
        self.taken = self.sent.saturating_sub(pipes::queued(&self.file)? as u64);
        Ok(())
    }
}

impl Output {
    /// Anything but a pipe gets write(). A sender that may share the reader's CPU must not spin.
    pub fn open(mode: &str, spins: bool) -> Self {
        let file = pipes::unbuffered(stdout());
        let size = pipes::pipe_size(&file, 0);
        if size.as_ref().is_ok_and(|size| *size < 1 << 20) {
            let _ = pipes::pipe_size(&file, 1 << 20); // a smaller pipe is only slower
        }
        let way = match mode {
            "reuse" if size.is_ok() => Way::Reuse,
            "safe" if size.is_ok() => Way::Fresh {
                pages: map_buffer(FRESH_BYTES, true),
                used: 0,
            },
            _ => Way::Write,
        };
        Self {
            pipe: Pipe {
                file,
                spins,
                sent: 0,
                taken: 0,
            },
            way,
        }
    }

    pub fn call(&self) -> &'static str {
        match self.way {
            Way::Write => "write",
            _ => "vmsplice",
        }
    }

    /// Returns the position that `await_taken` must reach before the text is changed.
    #[inline(never)]
    pub fn send(&mut self, mut text: &[u8]) -> Result<u64> {
        match &mut self.way {
            Way::Write => self.pipe.send(text, false)?,
            Way::Reuse => {
                // Asked after a send, the pipe would not answer until the reader had emptied it.
                self.pipe.ask()?;
                self.pipe.send(text, true)?;
                return Ok(self.pipe.sent);
            }
            Way::Fresh { pages, used } => {
                while !text.is_empty() {
                    if *used % HUGE_PAGE == 0 {
                        *used %= FRESH_BYTES;
                        renew_pages(&mut pages[*used..*used + HUGE_PAGE]);
                    }
                    let (part, rest) = text.split_at(text.len().min(HUGE_PAGE - *used % HUGE_PAGE));
                    let copy = &mut pages[*used..*used + part.len()];
                    copy.copy_from_slice(part);
                    self.pipe.send(copy, true)?;
                    (*used, text) = (*used + part.len(), rest);
                }
            }
        }
        Ok(0)
    }

    pub fn await_taken(&mut self, position: u64) -> Result<()> {
        let mut since = None;
        while self.pipe.taken < position {
            self.pipe.ask()?;
            if self.pipe.taken < position {
                self.pipe.wait(&mut since, 0, 1)?;
            }
        }
        Ok(())
    }
}
