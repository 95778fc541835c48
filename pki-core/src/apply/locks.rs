//! Keeps other runs of kubepki off the nodes of a change.

use crate::error::Result;
use crate::home::{HISTORY, HOME};
use crate::source::Sources;
use crate::store::{NodeStore, Op};

/// Holds the nodes' locks until it is dropped.
pub(crate) struct Locks<'a>(Vec<&'a NodeStore>);

impl<'a> Locks<'a> {
    /// Takes every lock, or else holds none.
    pub fn take(sources: &Sources, stores: Vec<&'a NodeStore>) -> Result<Locks<'a>> {
        let outcomes = sources.each(&stores, |store| lock(store));
        let mut locks = Locks(Vec::new());
        let mut first_error = None;
        for (store, outcome) in stores.into_iter().zip(outcomes) {
            match outcome {
                Ok(()) => locks.0.push(store),
                Err(error) => {
                    first_error.get_or_insert(error);
                }
            }
        }
        match first_error {
            Some(error) => Err(error),
            None => Ok(locks),
        }
    }
}

impl Drop for Locks<'_> {
    fn drop(&mut self) {
        for store in &self.0 {
            store.unlock();
        }
    }
}

/// Makes kubepki's folders too, which a node lacks until its first change.
fn lock(store: &NodeStore) -> Result<()> {
    store.perform(&[
        Op::make_folder("/var", 0o755),
        Op::make_folder("/var/lib", 0o755),
        Op::make_folder(HOME, 0o700),
        Op::make_folder(HISTORY, 0o700),
    ])?;
    store.lock(&format!("{HOME}/lock"))
}
