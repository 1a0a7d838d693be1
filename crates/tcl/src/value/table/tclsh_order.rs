//! The order in which tclsh would list a table. Programs print it, and their users expect it.
//!
//! tclsh behaves as if it kept chains in buckets. It starts with four buckets, and has four times
//! as many whenever there are three entries to each. A new entry goes to the front of its chain,
//! growing turns every chain around, and the table never shrinks. So the order follows from the
//! keys and from which of them were there each time that the table grew. It is worked out only for
//! a listing, by a counting sort that takes linear time whatever the keys are.

use std::collections::VecDeque;
use std::fmt::Write;

use wayfare_engine::meter;

use super::Table;
use crate::value::Value;

/// Enough for more entries than a table can have.
pub(super) const MAX_GROWTHS: usize = 15;

/// Returns the number of buckets after `growths` resizes.
const fn count_buckets(growths: usize) -> usize {
    4 << (2 * growths)
}

/// Returns the entry count at which a table is resized again after `growths` resizes.
pub(super) const fn compute_capacity(growths: usize) -> usize {
    3 * count_buckets(growths)
}

fn compute_bucket(key: &Value, buckets: usize) -> usize {
    let text = key.text();
    meter::work(1 + text.len() / 4);
    let step = |hash: usize, byte: u8| hash.wrapping_mul(9).wrapping_add(byte.into());
    // tclsh encodes NUL as two bytes.
    let hash = text.bytes().fold(0, |hash, byte| match byte {
        0 => step(step(hash, 0xC0), 0x80),
        _ => step(hash, byte),
    });
    hash & (buckets - 1)
}

impl<V> Table<V> {
    /// Returns, for each resize of tclsh's table, the position of the next entry.
    pub(super) fn get_growths(&self) -> Vec<usize> {
        match self.history() {
            Some(history) => history.growths.clone(),
            None => {
                let sizes = (0..).map(compute_capacity).take_while(|&size| size <= self.len());
                sizes.filter_map(|size| Some(self.iter_from(0).nth(size - 1)?.0 + 1)).collect()
            }
        }
    }

    /// Returns the entries in the order in which tclsh lists them.
    pub(crate) fn list_in_tclsh_order(&self) -> Vec<(&Value, &V)> {
        self.filter_in_tclsh_order(|_, _| true)
    }

    /// Like [`Table::list_in_tclsh_order`], for the entries that satisfy `predicate`.
    pub(crate) fn filter_in_tclsh_order(
        &self,
        mut predicate: impl FnMut(&Value, &V) -> bool,
    ) -> Vec<(&Value, &V)> {
        let growths = self.get_growths();
        let buckets = count_buckets(growths.len());
        // All chains as one sequence. Instead of reversing it, new entries go to alternating ends.
        let mut chains = VecDeque::new();
        for (position, key, value) in self.iter_from(0) {
            meter::reserve(size_of::<[usize; 8]>());
            if predicate(key, value) {
                let entry = (compute_bucket(key, buckets), key, value);
                let reversal_count =
                    growths.len() - growths.partition_point(|&next| next <= position);
                if reversal_count.is_multiple_of(2) {
                    chains.push_front(entry)
                } else {
                    chains.push_back(entry)
                }
            }
        }
        let mut entries = Vec::from(chains);
        sort_by_bucket(&mut entries, buckets);
        entries.into_iter().map(|(_, key, value)| (key, value)).collect()
    }

    /// Returns the output of tclsh's `array statistics`.
    pub(crate) fn format_tclsh_statistics(&self) -> String {
        const LONG_CHAIN: usize = 10;
        let buckets = count_buckets(self.get_growths().len());
        let chains: Vec<_> = self
            .list_in_tclsh_order()
            .into_iter()
            .map(|(key, _)| compute_bucket(key, buckets))
            .collect();
        let (mut counts, mut distance) = ([0; LONG_CHAIN + 1], 0.0);
        counts[0] = buckets;
        for length in chains.chunk_by(usize::eq).map(<[_]>::len) {
            counts[0] -= 1;
            counts[length.min(LONG_CHAIN)] += 1;
            distance += (length + 1) as f64 * (length as f64 / self.len() as f64) / 2.0;
        }
        let mut report = format!("{} entries in table, {buckets} buckets\n", self.len());
        for (length, count) in counts.iter().enumerate() {
            let or_more = if length == LONG_CHAIN { " or more" } else { "" };
            writeln!(report, "number of buckets with {length}{or_more} entries: {count}").ok();
        }
        format!("{report}average search distance for entry: {distance:.1}")
    }
}

/// A stable sort by the first field, in passes over a few bits each, since there may be far more
/// buckets than entries.
fn sort_by_bucket<V>(entries: &mut Vec<(usize, &Value, &V)>, buckets: usize) {
    const DIGIT_BITS: usize = 8;
    const DIGITS: usize = 1 << DIGIT_BITS;
    if entries.len() < DIGITS / 4 {
        return entries.sort_by_key(|entry| entry.0);
    }
    let mut sorted = entries.clone();
    for shift in (0..buckets.ilog2()).step_by(DIGIT_BITS) {
        meter::work(entries.len());
        let digit = |bucket: usize| (bucket >> shift) % DIGITS;
        let mut starts = [0; DIGITS + 1];
        entries.iter().for_each(|entry| starts[digit(entry.0) + 1] += 1);
        (1..DIGITS).for_each(|digit| starts[digit] += starts[digit - 1]);
        for &entry in entries.iter() {
            sorted[starts[digit(entry.0)]] = entry;
            starts[digit(entry.0)] += 1;
        }
        std::mem::swap(entries, &mut sorted);
    }
}
