//! `Operator::read` on OpenDAL's fs service.

use opendal::{services::Fs, Buffer, Operator};
use std::error::Error;
use workload::fail;

fn read(path: &str) -> Result<Buffer, Box<dyn Error>> {
    let path = std::fs::canonicalize(path)?;
    let operator = Operator::new(Fs::default().root("/"))?;
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    Ok(runtime.block_on(operator.read(&path.to_string_lossy()))?)
}

fn main() {
    let options = fsread::parse_options("fsread-opendal", "Apache OpenDAL", "");
    let path = fsread::path(&options);
    let pieces = read(path).unwrap_or_else(|error| fail(format!("{path}: {error}")));
    // OpenDAL may return several pieces. Joining them is a copy, which only the check pays for.
    if options.flag("verify") {
        let first = pieces.current().as_ptr();
        fsread::verify(&options, &pieces.to_bytes(), first);
    }
}
