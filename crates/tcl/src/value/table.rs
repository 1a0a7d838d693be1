//! An insertion-ordered map with text keys.
//!
//! Dictionaries, arrays and namespaces all use it. The hash has a random seed, so chosen keys
//! cannot slow down lookups, while the iteration order never depends on the seed. Removing an entry
//! from a large table leaves a gap, and gaps are compacted once they outnumber the entries.

mod key;
mod tclsh_order;

use std::marker::PhantomData;

use hashbrown::HashTable;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use wayfare_engine::meter;

use super::{Repr, Short, Value};
pub(crate) use key::Key;

/// Tables with up to this many entries are searched linearly, which is faster than hashing.
const SMALL: usize = 8;

/// An ordered map whose keys are compared as text.
pub struct Table<V> {
    entries: Vec<Option<(Value, V)>>,
    /// A table without an index is small and has no gaps.
    index: Option<Box<Index>>,
}

#[derive(Clone, Default)]
struct Index {
    /// The hash and position of each entry.
    positions: HashTable<(u32, u32)>,
    history: Option<History>,
}

/// State that cannot be derived from the entries after a removal from a large table.
#[derive(Clone)]
struct History {
    /// See [`Table::get_growths`].
    growths: Vec<usize>,
    /// There are only gaps before this position.
    first: usize,
}

/// Copies `hash` into both halves of a 64-bit hash, since the hash table uses its high and low
/// bits.
#[inline]
fn widen_hash(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Index {
    fn add(&mut self, key: Key<'_>, position: usize) {
        let hash = key.hash();
        let short = u32::try_from(position).expect("no table has four billion entries");
        self.positions
            .insert_unique(widen_hash(hash), (hash, short), |&(hash, _)| widen_hash(hash));
        if let Some(history) = &mut self.history
            && self.positions.len() >= tclsh_order::compute_capacity(history.growths.len())
        {
            history.growths.push(position + 1);
        }
    }
}

impl<V> Table<V> {
    /// Creates an empty table.
    pub const fn new() -> Self {
        Self { entries: Vec::new(), index: None }
    }

    /// Returns the number of entries.
    pub fn len(&self) -> usize {
        self.index.as_ref().map_or(self.entries.len(), |index| index.positions.len())
    }

    /// Returns whether the table has no entries.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn history(&self) -> Option<&History> {
        self.index.as_ref()?.history.as_ref()
    }

    #[inline(always)]
    fn find_position(&self, key: Key<'_>) -> Option<usize> {
        let bits = key.to_short_bits();
        let Some(index) = &self.index else {
            for (position, entry) in self.entries.iter().enumerate() {
                if matches!(entry, Some((name, _)) if key.matches_stored(bits, name)) {
                    return Some(position);
                }
            }
            return None;
        };
        // The predicate is minimal so that it is inlined. Hash collisions are rare.
        let hash = key.hash();
        let &(_, first) = index.positions.find(widen_hash(hash), |&(other, _)| other == hash)?;
        let is_match =
            self.get_key_at(first as usize).is_some_and(|name| key.matches_stored(bits, name));
        if is_match { Some(first as usize) } else { self.find_among_collisions(index, key) }
    }

    #[cold]
    fn find_among_collisions(&self, index: &Index, key: Key<'_>) -> Option<usize> {
        let is_match = |&at: &usize| {
            self.get_key_at(at).is_some_and(|it| key.matches_stored(key.to_short_bits(), it))
        };
        index.positions.iter_hash(widen_hash(key.hash())).map(|&(_, at)| at as usize).find(is_match)
    }

    #[inline(always)]
    fn get_key_at(&self, position: usize) -> Option<&Value> {
        self.entries.get(position)?.as_ref().map(|(key, _)| key)
    }

    /// Returns the position of `key`. Each key variant has a specialized search, so no loop
    /// branches on the variant.
    #[inline(always)]
    fn locate_key(&self, key: Key<'_>) -> Option<usize> {
        match key {
            Key::Short(short) => self.locate_short(short),
            Key::Int(int) => self.locate_int(int),
            Key::Text(text) => self.locate_text(text),
        }
    }

    #[inline(never)]
    fn locate_short(&self, short: Short) -> Option<usize> {
        self.find_position(Key::Short(short))
    }

    #[inline(never)]
    fn locate_int(&self, int: i64) -> Option<usize> {
        self.find_position(Key::Int(int))
    }

    #[inline(never)]
    fn locate_text(&self, text: &str) -> Option<usize> {
        self.find_position(Key::Text(text))
    }

    #[inline]
    fn locate_value(&self, key: &Value) -> Option<usize> {
        match key.0 {
            Repr::Short(short) => self.locate_short(short),
            Repr::Int(int) => self.locate_int(int),
            _ => self.locate_by_value_text(key),
        }
    }

    #[inline(never)]
    fn locate_by_value_text(&self, key: &Value) -> Option<usize> {
        self.locate_key(Key::from_text(&key.text()))
    }

    #[inline]
    fn get_value_at_mut(&mut self, position: usize) -> &mut V {
        &mut self.entries[position].as_mut().expect("positions point at entries").1
    }

    /// Returns whether the table has an entry for `key`.
    pub fn contains_key(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// Returns the value for `key`.
    pub fn get(&self, key: &str) -> Option<&V> {
        self.lookup(Key::from_text(key))
    }

    #[inline]
    pub(crate) fn lookup(&self, key: Key<'_>) -> Option<&V> {
        self.entries[self.locate_key(key)?].as_ref().map(|(_, value)| value)
    }

    /// Like [`Table::get`], and quicker for a key that is a value already.
    #[inline]
    pub fn find(&self, key: &Value) -> Option<&V> {
        self.entries[self.locate_value(key)?].as_ref().map(|(_, value)| value)
    }

    /// Returns the value for `key` for modification.
    pub fn get_mut(&mut self, key: &str) -> Option<&mut V> {
        Some(self.get_value_at_mut(self.locate_key(Key::from_text(key))?))
    }

    /// Returns the value for `key`, appending the entry from `create` if it is missing.
    pub fn get_or_insert_with(&mut self, key: &str, create: impl FnOnce() -> (Value, V)) -> &mut V {
        let key = Key::from_text(key);
        let position = self.locate_key(key).unwrap_or_else(|| self.push(key, create()));
        self.get_value_at_mut(position)
    }

    /// Returns the value for `key`, appending a default if it is missing.
    #[inline]
    pub(crate) fn entry(&mut self, key: &Value) -> &mut V
    where
        V: Default,
    {
        let position = self.locate_value(key).unwrap_or_else(|| self.add(key, V::default()));
        self.get_value_at_mut(position)
    }

    /// Returns the value for `key` if its entry is at `position`.
    #[inline(always)]
    pub(crate) fn get_at_position(&self, key: &Value, position: usize) -> Option<&V> {
        let (found, value) = self.entries.get(position)?.as_ref()?;
        (found == key).then_some(value)
    }

    /// Like [`Table::entry`], with its position.
    pub(crate) fn entry_with_position(&mut self, key: &Value) -> (usize, &mut V)
    where
        V: Default,
    {
        let position = self.locate_value(key).unwrap_or_else(|| self.add(key, V::default()));
        (position, self.get_value_at_mut(position))
    }

    /// Sets `key` to `value` and returns the old value. An existing entry keeps its position.
    pub fn insert(&mut self, key: Value, value: V) -> Option<V> {
        if let Some(position) = self.locate_value(&key) {
            return Some(std::mem::replace(self.get_value_at_mut(position), value));
        }
        self.add(&key, value);
        None
    }

    fn add(&mut self, key: &Value, value: V) -> usize {
        match Key::from_value(key) {
            Some(plain) => self.push(plain, (key.clone(), value)),
            None => self.push(Key::from_text(&key.text()), (key.clone(), value)),
        }
    }

    fn push(&mut self, key: Key<'_>, (name, value): (Value, V)) -> usize {
        let (position, name) = (self.entries.len(), key.to_stored_value(name));
        if position == self.entries.capacity() {
            meter::reserve(size_of_val(&self.entries[..]));
        }
        if position >= SMALL || self.index.is_some() {
            self.ensure_index().add(key, position);
        }
        self.entries.push(Some((name, value)));
        position
    }

    /// Returns the index, building it if necessary.
    #[inline]
    fn ensure_index(&mut self) -> &mut Index {
        self.index.get_or_insert_with(|| {
            let mut index = Index { positions: HashTable::with_capacity(SMALL + 1), history: None };
            let keys = self.entries.iter().flatten().filter_map(|(key, _)| Key::from_value(key));
            keys.enumerate().for_each(|(position, key)| index.add(key, position));
            Box::new(index)
        })
    }

    /// Removes the entry for `key` and returns its value.
    pub fn remove(&mut self, key: &str) -> Option<V> {
        let key = Key::from_text(key);
        let position = self.locate_key(key)?;
        if self.history().is_none() && self.len() >= tclsh_order::compute_capacity(0) {
            self.set_history(self.get_growths());
        }
        let Some(index) = &mut self.index else {
            return self.entries.remove(position).map(|(_, value)| value);
        };
        let is_match = |&(_, at): &(u32, u32)| at as usize == position;
        index.positions.find_entry(widen_hash(key.hash()), is_match).ok()?.remove();
        let (_, value) = self.entries[position].take()?;
        self.compact_gaps(position);
        Some(value)
    }

    /// Compacts the table if necessary after the entry at `position` was removed.
    fn compact_gaps(&mut self, position: usize) {
        let last_growth = self.history().and_then(|history| history.growths.last().copied());
        if position + 1 == self.entries.len() && last_growth <= Some(position) {
            self.entries.pop();
        }
        if self.entries.len() > 2 * self.len() + 8 {
            let growths = self.get_compacted_growths();
            *self = std::mem::take(self).into_iter().collect();
            self.set_history(growths);
        }
        if let Some(history) = self.index.as_mut().and_then(|index| index.history.as_mut()) {
            // Without this, a dictionary that serves as a queue would take quadratic time.
            let gaps = self.entries[history.first..].iter().take_while(|entry| entry.is_none());
            history.first += gaps.count();
        }
    }

    fn set_history(&mut self, growths: Vec<usize>) {
        if !growths.is_empty() {
            self.ensure_index().history = Some(History { growths, first: 0 });
        }
    }

    /// Returns the history's growth positions as they would be without gaps.
    fn get_compacted_growths(&self) -> Vec<usize> {
        let growths = self.history().into_iter().flat_map(|history| &history.growths);
        growths.map(|&next| self.entries.iter().take(next).flatten().count()).collect()
    }

    /// Iterates over the entries from `position` on, with positions that are valid until the table
    /// changes.
    #[inline]
    pub(crate) fn iter_from(&self, position: usize) -> impl Iterator<Item = (usize, &Value, &V)> {
        let start = self.history().map_or(position, |history| history.first.max(position));
        let entries = (start..).zip(self.entries.get(start..).unwrap_or_default());
        entries.filter_map(|(position, entry)| entry.as_ref().map(|(k, v)| (position, k, v)))
    }

    /// Iterates over the entries in insertion order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&Value, &V)> + Clone {
        self.entries.iter().flatten().map(|(key, value)| (key, value))
    }

    /// Iterates over the entries in insertion order, with mutable values.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&Value, &mut V)> {
        self.entries.iter_mut().flatten().map(|(key, value)| (&*key, value))
    }

    /// Iterates over the keys in insertion order.
    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &Value> + Clone {
        self.iter().map(|(key, _)| key)
    }

    /// Iterates over the values in insertion order.
    pub fn values(&self) -> impl DoubleEndedIterator<Item = &V> + Clone {
        self.iter().map(|(_, value)| value)
    }
}

impl<V> Default for Table<V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<V: Clone> Clone for Table<V> {
    fn clone(&self) -> Self {
        meter::reserve(size_of_val(&self.entries[..]));
        Self { entries: self.entries.clone(), index: self.index.clone() }
    }
}

impl<V> IntoIterator for Table<V> {
    type Item = (Value, V);
    type IntoIter = std::iter::Flatten<std::vec::IntoIter<Option<(Value, V)>>>;

    fn into_iter(self) -> Self::IntoIter {
        self.entries.into_iter().flatten()
    }
}

impl<V> FromIterator<(Value, V)> for Table<V> {
    fn from_iter<I: IntoIterator<Item = (Value, V)>>(entries: I) -> Self {
        let mut table = Self::new();
        table.extend(entries);
        table
    }
}

impl<V> Extend<(Value, V)> for Table<V> {
    fn extend<I: IntoIterator<Item = (Value, V)>>(&mut self, entries: I) {
        for (key, value) in entries {
            meter::work(4);
            self.insert(key, value);
        }
    }
}

/// A table is stored as its entries or, if it has a history, as a map from its growths to them.
impl<V: Serialize> Serialize for Table<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let entries: Vec<_> = self.iter().collect();
        match self.history() {
            Some(_) => serializer.collect_map([(self.get_compacted_growths(), entries)]),
            None => serializer.collect_seq(entries),
        }
    }
}

impl<'de, V: Deserialize<'de>> Deserialize<'de> for Table<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TableVisitor(PhantomData))
    }
}

struct TableVisitor<V>(PhantomData<V>);

impl<'de, V: Deserialize<'de>> de::Visitor<'de> for TableVisitor<V> {
    type Value = Table<V>;

    fn expecting(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("a table")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut entries: A) -> Result<Table<V>, A::Error> {
        std::iter::from_fn(|| entries.next_element().transpose()).collect()
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Table<V>, A::Error> {
        let (growths, entries): (Vec<usize>, Vec<_>) = map.next_entry()?.unwrap_or_default();
        if growths.len() > tclsh_order::MAX_GROWTHS {
            return Err(de::Error::custom("a table has grown too often"));
        }
        let mut table: Table<V> = entries.into_iter().collect();
        table.set_history(growths);
        Ok(table)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_survives_updates_and_many_removals() {
        let mut table: Table<i64> = (0..100).map(|n| (Value::from(n), n)).collect();
        for n in (0..100).filter(|n| n % 40 != 0) {
            assert_eq!(table.remove(&n.to_string()), Some(n));
        }
        table.insert("new".into(), 1);
        table.insert("0".into(), 7);
        assert_eq!(Value::list(table.keys()), "0 40 80 new");
        assert_eq!(table.get("0"), Some(&7));
    }

    #[test]
    fn keys_with_colliding_hashes_are_distinguished() {
        // Among so many 32-bit hashes, some twenty pairs are equal.
        let table: Table<i64> = (0..400_000).map(|n| (Value::from(n * 7919), n)).collect();
        assert!((0..400_000).all(|n| table.find(&(n * 7919).into()) == Some(&n)));
    }

    #[test]
    fn a_key_is_found_in_whichever_form_it_comes() {
        let forms: [[Value; 2]; 4] = [
            [12.into(), Value::list([12])],
            ["word".into(), Value::bytes(b"word".to_vec())],
            [2.5.into(), "2.5".into()],
            [f64::INFINITY.into(), "Inf".into()],
        ];
        for others in [0, 2 * SMALL] {
            for [one, other] in &forms {
                for (stored, sought) in [(one, other), (other, one)] {
                    let mut table: Table<()> =
                        (0..others).map(|n| ((n + 100).into(), ())).collect();
                    table.insert(stored.clone(), ());
                    assert!(table.find(sought).is_some() && table.contains_key(&sought.text()));
                }
            }
        }
    }
}
