//! Runs work that mostly waits, such as for a host, on a bounded number of threads.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::{panic, thread};

/// Results come in the order of `items`.
pub(crate) fn map<T: Sync, R: Send>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    if items.len() < 2 {
        return items.iter().map(work).collect();
    }
    let next_index = AtomicUsize::new(0);
    let work_until_done = || {
        let mut results = Vec::new();
        loop {
            let index = next_index.fetch_add(1, Ordering::Relaxed);
            match items.get(index) {
                Some(item) => results.push((index, work(item))),
                None => return results,
            }
        }
    };
    let mut results = Vec::with_capacity(items.len());
    thread::scope(|scope| {
        let mut workers = Vec::new();
        for _ in 0..threads.clamp(1, items.len()) {
            workers.push(scope.spawn(work_until_done));
        }
        for worker in workers {
            match worker.join() {
                Ok(done) => results.extend(done),
                Err(payload) => panic::resume_unwind(payload),
            }
        }
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_keep_their_order_with_any_number_of_threads() {
        let items: Vec<u32> = (0..100).collect();
        let work = |item: &u32| {
            thread::yield_now();
            *item
        };
        for threads in [0, 3, 1_000] {
            assert_eq!(map(&items, threads, work), items);
        }
    }
}
