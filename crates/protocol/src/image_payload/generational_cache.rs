//! A size-bounded map that evicts the least recently used entries.

use std::collections::HashMap;
use std::hash::Hash;

/// The number of bytes that a value owns outside the map.
pub(super) trait HeapSize {
    fn heap_size(&self) -> usize;
}

impl HeapSize for u64 {
    fn heap_size(&self) -> usize {
        0
    }
}

impl HeapSize for Box<[u8]> {
    fn heap_size(&self) -> usize {
        self.len()
    }
}

/// Accessed entries move to the young generation. When that reaches half of `capacity`, the old one
/// is dropped.
///
/// The maps are never iterated, so hash order does not affect behavior.
pub(super) struct GenerationalCache<K, V> {
    young: HashMap<K, V>,
    old: HashMap<K, V>,
    young_bytes: usize,
    capacity: usize,
}

impl<K: Copy + Eq + Hash, V: HeapSize> GenerationalCache<K, V> {
    /// A hash table may be half empty.
    const ENTRY_BYTES: usize = 2 * size_of::<(K, V)>();

    pub fn new(capacity: usize) -> Self {
        Self { young: HashMap::new(), old: HashMap::new(), young_bytes: 0, capacity }
    }

    pub fn get(&mut self, key: &K) -> Option<&mut V> {
        match self.old.remove(key) {
            Some(value) => Some(self.insert(*key, value)),
            None => self.young.get_mut(key),
        }
    }

    pub fn get_or_insert(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        if self.young.contains_key(&key) {
            return self.young.get_mut(&key).expect("it has the key");
        }
        let value = self.old.remove(&key).unwrap_or_else(make);
        self.insert(key, value)
    }

    fn insert(&mut self, key: K, value: V) -> &mut V {
        let bytes = Self::ENTRY_BYTES + value.heap_size();
        if self.young_bytes + bytes > self.capacity / 2 {
            (self.old, self.young_bytes) = (std::mem::take(&mut self.young), 0);
        }
        self.young_bytes += bytes;
        self.young.entry(key).or_insert(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_stays_within_capacity_and_keeps_used_entries() {
        let mut cache = GenerationalCache::<u32, Box<[u8]>>::new(100_000);
        for key in 0..1000 {
            cache.get_or_insert(key, || [0; 1000].into());
            assert!(cache.get(&0).is_some());
            assert!(cache.young.len() + cache.old.len() <= 100);
        }
        assert!(cache.get(&1).is_none() && cache.get(&990).is_some());
    }
}
