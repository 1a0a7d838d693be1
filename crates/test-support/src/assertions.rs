//! Assertions on text, and on conditions that become true asynchronously.

use std::time::{Duration, Instant};

/// Long, because tests share a loaded machine. Only a failing test reaches this timeout.
pub(crate) const TEST_TIMEOUT: Duration = Duration::from_secs(120);

/// Polls `condition` until it is true. Panics with `description` after `TEST_TIMEOUT`.
#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + TEST_TIMEOUT;
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting until {description}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// Asserts that `text` contains each of `parts`.
#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}
