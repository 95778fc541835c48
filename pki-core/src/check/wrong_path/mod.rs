//! A setting that names the wrong file is at fault, and the file must not be touched.
//!
//! `failures` says which uses of files have a part in a failure, and `usual` how usual a path is for a setting. `search`
//! tries the node's other files in the place of a suspect one. `misnamed` moves findings to the settings that it found.

mod failures;
mod misnamed;
mod search;
mod usual;

pub(crate) use misnamed::PathCheck;
pub(super) use search::WrongPaths;
