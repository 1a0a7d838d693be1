//! The hourly limit on each owner's e-mails.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const HOUR: Duration = Duration::from_secs(60 * 60);

/// An owner's agents have sent as many e-mails as an hour allows.
#[derive(Debug, thiserror::Error)]
#[error(
    "{owner}'s agents have sent {limit} e-mails within an hour: wait, or raise `per_hour` under \
     [email] in host.toml"
)]
pub(crate) struct QuotaExceeded {
    owner: String,
    limit: u32,
}

/// When each owner's e-mails of the last hour were sent.
#[derive(Default)]
pub(crate) struct Quota(Mutex<HashMap<String, VecDeque<Instant>>>);

impl Quota {
    pub fn consume(&self, owner: &str, limit: u32, now: Instant) -> Result<(), QuotaExceeded> {
        let mut owners = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let times = owners.entry(owner.to_owned()).or_default();
        times.drain(..times.partition_point(|&time| now.duration_since(time) >= HOUR));
        if times.len() >= limit as usize {
            return Err(QuotaExceeded { owner: owner.to_owned(), limit });
        }
        times.push_back(now);
        Ok(())
    }

    /// Returns one unit of quota to `owner`, for an e-mail that will be retried.
    pub fn refund(&self, owner: &str) {
        let mut owners = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        owners.get_mut(owner).and_then(VecDeque::pop_back);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quota_is_per_owner_and_resets_after_an_hour() {
        let (quota, start) = (Quota::default(), Instant::now());
        assert!(quota.consume("ann", 1, start).is_ok());
        assert!(quota.consume("ann", 1, start + HOUR / 2).is_err());
        assert!(quota.consume("bob", 1, start + HOUR / 2).is_ok());
        assert!(quota.consume("ann", 1, start + HOUR).is_ok());
        quota.refund("ann");
        assert!(quota.consume("ann", 1, start + HOUR).is_ok());
    }
}
