//! Helpers for encoding, time, locks and files that every layer uses.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::{LockResult, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use wayfare_protocol::Time;

/// The delay after a failed `accept`, which usually means that file descriptors are exhausted.
pub(crate) const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Encodes `value` as MessagePack with field and variant names, so that later versions can add
/// fields and variants.
pub(crate) fn encode(value: &impl serde::Serialize) -> Vec<u8> {
    encode_with_capacity(value, 128)
}

pub(crate) fn encode_with_capacity(value: &impl serde::Serialize, capacity: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(capacity);
    rmp_serde::encode::write_named(&mut bytes, value).expect("plain data can always be encoded");
    bytes
}

pub(crate) fn compute_short_hash(bytes: &[u8]) -> [u8; 8] {
    let mut hash = [0; 8];
    hash.copy_from_slice(&blake3::hash(bytes).as_bytes()[..8]);
    hash
}

pub(crate) fn generate_random_bytes() -> [u8; 32] {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).expect("the kernel supplies random bytes");
    bytes
}

pub(crate) fn get_current_time() -> Time {
    SystemTime::now().into()
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    abort_if_poisoned(mutex.lock())
}

/// Aborts the process if the mutex is poisoned. A panic under it may have left a partial change,
/// which must never be committed. A restart resumes from the last consistent state in the store.
pub(crate) fn abort_if_poisoned<T>(locked: LockResult<T>) -> T {
    locked.unwrap_or_else(|_| std::process::abort())
}

/// Awaits `work`, or returns `None` after `timeout`. Without a timeout no timer is allocated. Time
/// during system suspend counts.
pub(crate) async fn with_optional_timeout<T>(
    timeout: Option<Duration>,
    work: impl Future<Output = T>,
) -> Option<T> {
    let timer = timeout
        .map(|timeout| Box::pin(wayfare_os::Deadline::after(timeout).wait(tokio::time::sleep)));
    tokio::select! {
        biased;
        done = work => Some(done),
        () = await_optional(timer) => None,
    }
}

pub(crate) async fn await_optional<T>(event: Option<impl Future<Output = T>>) -> T {
    match event {
        Some(event) => event.await,
        None => std::future::pending().await,
    }
}

/// Options that create a file which only this user can read.
pub(crate) fn create_private_file_options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).create(true).mode(0o600);
    options
}
