//! Reading one file whole, and checking what was read.

use std::fs::File;
use std::io::{Read, Result};
use workload::memory::PAGE;
use workload::{fail, fail_usage, Options, Record, PATTERN_PERIOD};

/// The command line of a reader that uses `what`, with `more` lines of options.
pub fn parse_options(program: &str, what: &str, more: &str) -> Options {
    Options::parse(&format!(
        "Usage: {program} --file FILE [OPTIONS]

Reads a whole file into memory with {what}, to be timed from outside.

Options:
  --file FILE     what to read
  --verify        compare it with fsread-make's bytes, and report the buffer's page offset
{more}"
    ))
}

pub fn path(options: &Options) -> &str {
    (options.text("file")).unwrap_or_else(|| fail_usage("--file is needed; fsread-make writes one"))
}

/// Fails unless `data` is the whole file and holds the pattern. `buffer` is where the read put it.
pub fn verify(options: &Options, data: &[u8], buffer: *const u8) {
    let size = std::fs::metadata(path(options)).unwrap_or_else(|error| fail(error));
    if size.len() != data.len() as u64 {
        fail(format!("read {} of {} bytes", data.len(), size.len()));
    }
    if let Some(i) = (0..data.len()).find(|&i| usize::from(data[i]) != i % PATTERN_PERIOD) {
        fail(format!("wrong bytes: byte {i} is not the pattern's"));
    }
    let offset = buffer as usize % PAGE;
    (Record::default().fact("buffer_offset", offset)).emit(options);
}

/// The main function of the readers that differ only in their allocator.
pub fn read_with_std(program: &str, what: &str) {
    let more = "  --offset N      start the buffer this far into its allocation
  --page-offset N  start it this far into a page instead, wherever the allocation begins";
    let options = parse_options(program, what, more);
    let offset = options.size("offset", 0) as usize;
    if offset > PAGE {
        fail_usage(format!("--offset must be at most {PAGE}"));
    }
    let in_page = (options.text("page-offset")).map(|_| options.size("page-offset", 0) as usize);
    if in_page.is_some_and(|wanted| wanted >= PAGE || offset > 0) {
        fail_usage(format!(
            "--page-offset must be below {PAGE}, and does not go with --offset"
        ));
    }
    let path = path(&options);
    let (storage, start) =
        read(path, offset, in_page).unwrap_or_else(|error| fail(format!("{path}: {error}")));
    if options.flag("verify") {
        verify(&options, &storage[start..], storage[start..].as_ptr());
    }
}

/// Returns the allocation, and where in it the file's bytes start.
#[inline(never)] // so that a profile names it
fn read(path: &str, offset: usize, in_page: Option<usize>) -> Result<(Vec<u8>, usize)> {
    let mut file = File::open(path)?;
    let size = file.metadata()?.len() as usize;
    let mut storage = vec![0; size + in_page.map_or(offset, |_| PAGE)];
    let address = storage.as_ptr() as usize;
    let start = in_page.map_or(offset, |wanted| wanted.wrapping_sub(address) % PAGE);
    storage.truncate(start + size);
    file.read_exact(&mut storage[start..])?;
    Ok((storage, start))
}
