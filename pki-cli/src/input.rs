//! Files that a command reads whole, or standard input.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::failure::{About, Outcome};

/// No file that is read whole comes near this; `kubectl get nodes -o json` for 5,000 nodes is the largest.
const MAX_INPUT_BYTES: u64 = 256 << 20;

/// A file, or standard input for `-`.
pub fn open_input(path: &Path) -> Outcome<Box<dyn Read>> {
    Ok(if path == Path::new("-") { Box::new(std::io::stdin()) } else { Box::new(File::open(path).about(path)?) })
}

pub fn read_input(path: &Path) -> Outcome<Vec<u8>> {
    let mut bytes = Vec::new();
    open_input(path)?.take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes).about(path)?;
    if bytes.len() as u64 > MAX_INPUT_BYTES {
        Err(format!("is larger than {} MiB", MAX_INPUT_BYTES >> 20)).about(path)
    } else {
        Ok(bytes)
    }
}
