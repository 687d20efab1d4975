//! Keeps the work on a large request from holding up others.

use std::{future::poll_fn, pin::pin};

use tokio::runtime::{Handle, RuntimeFlavor};

/// Parsing, checking and masking less than this takes well under a millisecond.
const LARGE_BYTES: usize = 8 << 10;

/// Runs `work`, whose input has this size. If that is large, each step first hands its thread's other tasks,
/// and the polling of all sockets, to another thread.
pub async fn with_input_of<F: Future>(bytes: usize, work: F) -> F::Output {
    let is_large = bytes > LARGE_BYTES && Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread;
    let mut work = pin!(work);
    poll_fn(|context| match is_large {
        true => tokio::task::block_in_place(|| work.as_mut().poll(context)),
        false => work.as_mut().poll(context),
    })
    .await
}

#[cfg(test)]
mod tests {
    use std::{sync::mpsc, time::Duration};

    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn another_task_runs_while_a_large_input_keeps_its_thread_busy() {
        let large = tokio::spawn(with_input_of(LARGE_BYTES + 1, async {
            let (sender, other_has_run) = mpsc::channel();
            tokio::spawn(async move { sender.send(()) });
            other_has_run.recv_timeout(Duration::from_secs(30))
        }));
        assert_eq!(large.await.unwrap(), Ok(()));
    }
}
