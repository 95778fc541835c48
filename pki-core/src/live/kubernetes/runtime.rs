//! Runs async work for a blocking caller.

use std::{io, panic, thread};

use tokio::runtime::Runtime;

use crate::live::dial::stream;

/// Unlike a bare runtime, it may be used and dropped inside another runtime without a panic.
pub(super) struct BlockingRuntime(Option<Runtime>);

impl BlockingRuntime {
    pub fn new() -> io::Result<BlockingRuntime> {
        Ok(BlockingRuntime(Some(stream::runtime()?)))
    }

    pub fn block_on<T: Send>(&self, work: impl AsyncFnOnce() -> T + Send) -> T {
        let runtime = self.0.as_ref().expect("only drop takes the runtime");
        match thread::scope(|scope| scope.spawn(|| runtime.block_on(work())).join()) {
            Ok(outcome) => outcome,
            Err(payload) => panic::resume_unwind(payload),
        }
    }
}

impl Drop for BlockingRuntime {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn it_works_inside_another_runtime() {
        assert_eq!(BlockingRuntime::new().unwrap().block_on(async || 7), 7);
    }
}
