//! One JSON line of what a workload measured and observed (docs/experiments.md).

use crate::{fail, fail_usage, Counts, Options};
use std::fmt::Debug;
use std::fs::File;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::time::Duration;

/// Values are integers, booleans or plain texts, whose `Debug` form is their JSON.
#[derive(Default)]
pub struct Record {
    measure: String,
    point: Vec<String>,
    facts: Vec<String>,
}

impl Record {
    /// `ops` is the number of copies or calls timed, or 0.
    pub fn timed(bytes: u64, elapsed: Duration, ops: u64) -> Self {
        let ns = elapsed.as_nanos();
        Self {
            measure: format!(r#""bytes":{bytes},"ns":{ns},"ops":{ops},"#),
            ..Self::default()
        }
    }

    /// When the timed part began, by `now_ns`. Profiles leave out the rest.
    pub fn began(mut self, start_ns: u64) -> Self {
        self.measure += &format!(r#""start_ns":{start_ns},"#);
        self
    }

    /// The hardware's counts for the same work as the time.
    pub fn counted(mut self, Counts(numbers): Counts) -> Self {
        if !numbers.is_empty() {
            self.measure += &format!(r#""counters":{numbers:?},"#);
        }
        self
    }

    /// A coordinate within a sweep.
    pub fn point(mut self, key: &str, value: impl Debug) -> Self {
        self.point.push(format!("{key:?}:{value:?}"));
        self
    }

    /// Something observed, as opposed to asked for.
    pub fn fact(mut self, key: &str, value: impl Debug) -> Self {
        self.facts.push(format!("{key:?}:{value:?}"));
        self
    }

    pub fn emit(self, options: &Options) {
        let inherited = std::env::var("BYTELAB_REPORT_FD").ok();
        let text = options.text("report-fd").or(inherited.as_deref());
        let fd: u16 = (text.unwrap_or("2").parse())
            .unwrap_or_else(|_| fail_usage("--report-fd needs a file descriptor"));
        let (measure, point, facts) = (self.measure, self.point.join(","), self.facts.join(","));
        let line = format!("{{{measure}\"point\":{{{point}}},\"facts\":{{{facts}}}}}\n");
        // SAFETY: the descriptor is only borrowed; ManuallyDrop leaves it open.
        let mut file = ManuallyDrop::new(unsafe { File::from_raw_fd(fd.into()) });
        if let Err(error) = file.write_all(line.as_bytes()) {
            fail(format!("--report-fd {fd}: {error}"));
        }
    }
}
