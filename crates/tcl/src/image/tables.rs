//! The flat tables of an image: values, procedures and variables.
//!
//! serde passes no context to the types that it visits. So while an image is being written or read,
//! its tables are in thread-local storage, and a [`Value`], [`Var`] or [`Proc`] anywhere in the
//! state is serialized as an index into them.

use std::borrow::Cow;
use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;
use num_bigint::BigInt;
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::Bytes;

use crate::interp::Interp;
use crate::interp::procedure::{Parameter, Proc};
use crate::interp::storage::{Var, Variable};
use crate::value::{Dict, Form, Repr, Value};
use crate::vm::Anchor;

/// Text up to this length is written inline, because a reference would save nothing.
const MAX_INLINE_LENGTH: usize = 24;
/// The maximum nesting depth of records.
const MAX_DEPTH: usize = 64;

/// An entry in the table of values. It refers only to entries before it.
#[derive(Serialize, Deserialize)]
enum ValueRecord<'a> {
    #[serde(rename = "t", borrow)]
    Text(Cow<'a, str>),
    #[serde(rename = "l")]
    List(Cow<'a, [Value]>),
    #[serde(rename = "d")]
    Dict(Cow<'a, Dict>),
    #[serde(rename = "b", borrow)]
    Bytes(&'a Bytes),
    /// Two's complement, least significant byte first.
    #[serde(rename = "n", borrow)]
    Big(&'a Bytes),
}

#[derive(Serialize, Deserialize)]
struct ProcRecord {
    parameters: Vec<Parameter>,
    body: Value,
    anchor: Option<Anchor>,
}

/// One table. When an image is being written, `positions` finds an item by its address.
struct Pool<T> {
    items: Vec<T>,
    positions: HashMap<usize, u32>,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self { items: Vec::new(), positions: HashMap::default() }
    }
}

impl<T: Clone> Pool<T> {
    fn intern_item(&mut self, address: usize, item: &T) -> u32 {
        *self.positions.entry(address).or_insert_with(|| {
            self.items.push(item.clone());
            self.items.len() as u32 - 1
        })
    }

    fn get<E: de::Error>(&self, position: u32) -> Result<T, E> {
        self.items
            .get(position as usize)
            .cloned()
            .ok_or_else(|| E::custom("a table reference is out of range"))
    }
}

#[derive(Default)]
struct Tables {
    values: Pool<Value>,
    procs: Pool<Rc<Proc>>,
    variables: Pool<Var>,
    /// Equal texts are stored once: a running script has its own copy of its source.
    texts: crate::value::Table<u32>,
}

thread_local! {
    static TABLES: RefCell<Tables> = RefCell::default();
}

/// Clears the thread-local tables on drop.
struct TablesGuard;

impl Drop for TablesGuard {
    fn drop(&mut self) {
        TABLES.take();
    }
}

impl Tables {
    /// Returns the table index of `value`, adding it if needed. Its children get lower indices.
    fn intern_value(&mut self, value: &Value) -> u32 {
        let mut pending = vec![(value, false)];
        let mut position = 0;
        while let Some((value, is_expanded)) = pending.pop() {
            let address = value.get_address().unwrap_or_default();
            if let Some(&known) = self.values.positions.get(&address) {
                position = known;
            } else if value.form() == Form::Text {
                let values = &mut self.values;
                position = *self.texts.get_or_insert_with(&value.text(), || {
                    (value.clone(), values.intern_item(address, value))
                });
            } else if is_expanded {
                position = self.values.intern_item(address, value);
            } else {
                pending.push((value, true));
                pending.extend(
                    iter_children(value)
                        .filter(|child| !is_inline(child))
                        .map(|child| (child, false)),
                );
            }
        }
        position
    }
}

fn iter_children(value: &Value) -> impl Iterator<Item = &Value> {
    let items = (value.form() == Form::List).then(|| value.as_list().ok()).flatten();
    let dict = (value.form() == Form::Dict).then(|| value.as_dict().ok()).flatten();
    items
        .into_iter()
        .flatten()
        .chain(dict.into_iter().flat_map(Dict::iter).flat_map(|(key, value)| [key, value]))
}

fn is_inline(value: &Value) -> bool {
    value.get_address().is_none()
        || value.form() == Form::Text && value.text().len() <= MAX_INLINE_LENGTH
}

fn write_record(out: &mut Vec<u8>, record: &impl Serialize) {
    rmp_serde::encode::write_named(out, record)
        .expect("every part of an interpreter can be written");
}

/// Writes a table that may grow while it is being written, with its length in front.
fn write_table<T: Clone>(
    pool: impl Fn(&Tables) -> &Pool<T>,
    write_item: impl Fn(&mut Vec<u8>, &T),
    out: &mut Vec<u8>,
) {
    let length_at = out.len();
    out.extend([0xce, 0, 0, 0, 0]);
    let mut count = 0u32;
    while let Some(item) =
        TABLES.with_borrow(|tables| pool(tables).items.get(count as usize).cloned())
    {
        write_item(out, &item);
        count += 1;
    }
    out[length_at + 1..length_at + 5].copy_from_slice(&count.to_be_bytes());
}

/// Reserves `size` plus headroom, because a buffer filled exactly by one huge value would double on
/// the next byte.
fn reserve_with_headroom(out: &mut Vec<u8>, size: usize) {
    out.reserve(size + size / 8);
}

fn write_value(out: &mut Vec<u8>, value: &Value) {
    match (value.form(), value) {
        (Form::Text, _) => {
            let text = value.text();
            reserve_with_headroom(out, text.len());
            write_record(out, &ValueRecord::Text(Cow::Borrowed(&text)))
        }
        (Form::List, _) => {
            write_record(out, &ValueRecord::List(value.as_list().unwrap_or_default().into()))
        }
        (Form::Dict, _) => write_record(
            out,
            &ValueRecord::Dict(value.as_dict().map(Cow::Borrowed).unwrap_or_default()),
        ),
        (Form::Bytes, _) => {
            let bytes = value.as_bytes();
            reserve_with_headroom(out, bytes.len());
            write_record(out, &ValueRecord::Bytes(Bytes::new(&bytes)))
        }
        (Form::Big, _) => write_record(
            out,
            &ValueRecord::Big(Bytes::new(&value.as_big().unwrap_or_default().to_signed_bytes_le())),
        ),
    }
}

pub(super) fn encode_interp(interp: &Interp, out: &mut Vec<u8>) {
    let _guard = TablesGuard;
    // Each part adds to the tables that precede it in the image, so they are written backward.
    let [mut state, mut variables, mut procs] = [const { Vec::new() }; 3];
    write_record(&mut state, interp);
    write_table(
        |tables| &tables.variables,
        |out, var| write_record(out, &*var.get()),
        &mut variables,
    );
    let write_proc = |out: &mut Vec<u8>, proc: &Rc<Proc>| {
        write_record(
            out,
            &ProcRecord {
                parameters: proc.parameters.clone(),
                body: proc.body.clone(),
                anchor: proc.anchor.clone(),
            },
        );
    };
    write_table(|tables| &tables.procs, write_proc, &mut procs);
    // Reserve once, because incremental growth would copy a large image repeatedly.
    let size_of = |value: &Value| value.get_original_text().map_or(0, str::len) + 8;
    let texts: usize = TABLES.with_borrow(|tables| tables.values.items.iter().map(size_of).sum());
    reserve_with_headroom(out, texts + procs.len() + variables.len() + state.len());
    write_table(|tables| &tables.values, write_value, out);
    for part in [procs, variables, state] {
        out.extend(part);
    }
}

type Reader<'a> = rmp_serde::Deserializer<rmp_serde::decode::ReadRefReader<'a, [u8]>>;

fn read_record<'a, T: Deserialize<'a>>(reader: &mut Reader<'a>) -> Result<T, String> {
    wayfare_engine::meter::work(16);
    T::deserialize(reader).map_err(|error| error.to_string())
}

pub(super) fn decode_interp(body: &[u8]) -> Result<Interp, String> {
    let _guard = TablesGuard;
    let reader = &mut Reader::from_read_ref(body);
    reader.set_max_depth(MAX_DEPTH);
    for _ in 0..read_record::<u32>(reader)? {
        let value = match read_record(reader)? {
            ValueRecord::Text(text) => Value::from(&*text),
            ValueRecord::List(items) => items.into_owned().into(),
            ValueRecord::Dict(dict) => dict.into_owned().into(),
            ValueRecord::Bytes(bytes) => Value::bytes(bytes.to_vec()),
            ValueRecord::Big(bytes) => BigInt::from_signed_bytes_le(bytes).into(),
        };
        TABLES.with_borrow_mut(|tables| tables.values.items.push(value));
    }
    for _ in 0..read_record::<u32>(reader)? {
        let ProcRecord { parameters, body, anchor } = read_record(reader)?;
        TABLES
            .with_borrow_mut(|tables| tables.procs.items.push(Proc::new(parameters, body, anchor)));
    }
    let count = read_record::<u32>(reader)? as usize;
    if count > body.len() {
        return Err("its variable count exceeds its size".into());
    }
    wayfare_engine::meter::reserve(count * size_of::<Variable>());
    let variables: Vec<Var> = std::iter::repeat_with(Var::default).take(count).collect();
    TABLES.with_borrow_mut(|tables| tables.variables.items.clone_from(&variables));
    for var in &variables {
        *var.get_mut() = read_record(reader)?;
    }
    super::check::check_variables(&variables)?;
    let interp = read_record(reader)?;
    match de::IgnoredAny::deserialize(reader) {
        Err(rmp_serde::decode::Error::InvalidMarkerRead(_)) => Ok(interp),
        _ => Err("it has trailing data".into()),
    }
}

/// Numbers and short texts are stored inline. A one-element array holds an index into the value
/// table.
impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Repr::Int(int) => serializer.serialize_i64(int),
            Repr::Double(double) => serializer.serialize_f64(double.get()),
            _ if is_inline(self) => serializer.serialize_str(&self.text()),
            _ => [TABLES.with_borrow_mut(|tables| tables.intern_value(self))].serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = Value;

    fn expecting(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("a value")
    }

    fn visit_i64<E>(self, int: i64) -> Result<Value, E> {
        Ok(int.into())
    }

    fn visit_u64<E: de::Error>(self, int: u64) -> Result<Value, E> {
        i64::try_from(int).map(Value::from).map_err(E::custom)
    }

    fn visit_f64<E>(self, double: f64) -> Result<Value, E> {
        Ok(double.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut reference: A) -> Result<Value, A::Error> {
        let position = reference.next_element()?.unwrap_or(u32::MAX);
        TABLES.with_borrow(|tables| tables.values.get(position))
    }
}

impl Serialize for Var {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        TABLES
            .with_borrow_mut(|tables| tables.variables.intern_item(self.get_address(), self))
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Var {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let position = u32::deserialize(deserializer)?;
        TABLES.with_borrow(|tables| tables.variables.get(position))
    }
}

/// For `#[serde(with)]` on an `Rc<Proc>`.
pub(crate) mod shared_proc {
    use super::{Deserialize, Deserializer, Proc, Rc, Serialize, Serializer, TABLES};

    pub fn serialize<S: Serializer>(proc: &Rc<Proc>, serializer: S) -> Result<S::Ok, S::Error> {
        TABLES
            .with_borrow_mut(|tables| tables.procs.intern_item(Rc::as_ptr(proc).addr(), proc))
            .serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Rc<Proc>, D::Error> {
        let position = u32::deserialize(deserializer)?;
        TABLES.with_borrow(|tables| tables.procs.get(position))
    }
}

/// For `#[serde(with)]` on an `Option<Rc<Proc>>`.
pub(crate) mod optional_shared_proc {
    use super::{Deserialize, Deserializer, Proc, Rc, Serialize, Serializer};

    #[derive(Serialize, Deserialize)]
    struct Shared(#[serde(with = "super::shared_proc")] Rc<Proc>);

    pub fn serialize<S: Serializer>(
        proc: &Option<Rc<Proc>>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        proc.clone().map(Shared).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<Rc<Proc>>, D::Error> {
        Ok(Option::<Shared>::deserialize(deserializer)?.map(|shared| shared.0))
    }
}

#[cfg(test)]
mod tests {
    use wayfare_format_check::Schema;

    use super::*;

    #[test]
    fn released_names_are_kept() {
        let _guard = TablesGuard;
        // What follows a reference in a tuple can be traced only if the reference is valid.
        TABLES.with_borrow_mut(|tables| {
            tables.variables.items.push(Var::default());
            tables.procs.items.push(Proc::new(Vec::new(), Value::from(""), None));
        });
        Schema::default()
            .with_root::<ValueRecord>("value")
            .with_root::<ProcRecord>("procedure")
            .with_root::<Variable>("variable")
            .with_root::<Interp>("interpreter")
            .assert_compatible_with("tests/samples/image-0.1.0.schema");
    }
}
