//! Tasks that run between an agent's requests, on one lazily started thread.

use std::future::{pending, poll_fn};
use std::pin::Pin;
use std::sync::Once;
use std::task::Poll;

use async_channel::{Receiver, Sender};
use async_executor::{Executor, Task};

pub(crate) fn spawn_task<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> Task<T> {
    static EXECUTOR: Executor = Executor::new();
    static THREAD: Once = Once::new();
    THREAD.call_once(|| {
        std::thread::spawn(|| async_io::block_on(EXECUTOR.run(pending::<()>())));
    });
    EXECUTOR.spawn(work)
}

/// A one-shot event that fires when its paired sender is dropped.
pub(crate) struct Event(Receiver<()>);

impl Event {
    pub fn new() -> (Sender<()>, Self) {
        let (sender, receiver) = async_channel::bounded(1);
        (sender, Self(receiver))
    }

    pub fn has_fired(&self) -> bool {
        self.0.is_closed()
    }

    pub async fn wait(&self) {
        while self.0.recv().await.is_ok() {}
    }
}

/// Background work whose end can be awaited without taking its result. Dropping it cancels it.
pub(crate) struct BackgroundTask<T> {
    pub task: Task<T>,
    pub end: Event,
}

impl<T: Send + 'static> BackgroundTask<T> {
    pub fn start(work: impl Future<Output = T> + Send + 'static) -> Self {
        let (running, end) = Event::new();
        let task = spawn_task(async move {
            let _running = running;
            work.await
        });
        Self { task, end }
    }
}

/// Returns the output of the first of `futures` to finish. Never completes if there are none.
pub(crate) async fn select_first<F: Future>(futures: impl IntoIterator<Item = F>) -> F::Output {
    let mut futures: Vec<Pin<Box<F>>> = futures.into_iter().map(Box::pin).collect();
    poll_fn(|context| {
        let mut polls = futures.iter_mut().map(|future| future.as_mut().poll(context));
        polls.find(Poll::is_ready).unwrap_or(Poll::Pending)
    })
    .await
}
