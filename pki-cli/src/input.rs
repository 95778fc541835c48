//! The files that a command is given to read, or standard input.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use pki_core::Certificate;

use crate::exit::{CommandError, CommandResult, WithPath};

/// No file that is read whole comes near this; `kubectl get nodes -o json` for 5,000 nodes is the largest.
const MAX_INPUT_BYTES: u64 = 256 << 20;

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// A file, or standard input for `-`.
pub fn open(path: &Path) -> CommandResult<Box<dyn Read>> {
    if is_stdin(path) {
        Ok(Box::new(io::stdin()))
    } else {
        Ok(Box::new(File::open(path).with_path(path)?))
    }
}

/// All of a file, or of standard input for `-`.
pub fn read(path: &Path) -> CommandResult<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?
        .take(MAX_INPUT_BYTES + 1)
        .read_to_end(&mut bytes)
        .with_path(path)?;
    if bytes.len() as u64 > MAX_INPUT_BYTES {
        let reason = format!("is larger than {} MiB", MAX_INPUT_BYTES >> 20);
        return Err(CommandError::at(path, reason));
    }
    Ok(bytes)
}

/// The certificates of a PEM file. There is at least one.
pub fn read_chain(path: &Path) -> CommandResult<Vec<Certificate>> {
    Certificate::chain_from_pem(&read(path)?).with_path(path)
}

/// The chain in each certificate file of `folder`.
pub fn read_chains(folder: &Path) -> CommandResult<Vec<Vec<Certificate>>> {
    let files = files_in(folder, &["crt", "pem", "cer"])?;
    if files.is_empty() {
        return Err(CommandError::at(folder, "holds no .crt, .pem or .cer file"));
    }
    files.iter().map(|file| read_chain(file)).collect()
}

/// The files in `folder` that have one of `extensions`, in order.
pub fn files_in(folder: &Path, extensions: &[&str]) -> CommandResult<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).with_path(folder)?.flatten() {
        let file = entry.path();
        if let Some(extension) = file.extension()
            && extensions.iter().any(|wanted| extension == *wanted)
        {
            files.push(file);
        }
    }
    files.sort();
    Ok(files)
}
