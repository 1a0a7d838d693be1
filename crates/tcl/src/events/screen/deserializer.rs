//! Deserializes a Tcl value into Rust data. The target type determines the structure, since a value
//! is untyped.
//!
//! A struct is a dictionary, a tuple is a list, `None` is empty, and an enum is a list of the
//! variant's name and its content. None of the types is recursive, so the nesting depth is bounded.

use serde::de::value::{Error, MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};
use wayfare_engine::meter;

use crate::exception::{Exception, Result};
use crate::value::Value;

pub(super) fn deserialize_value<T: DeserializeOwned>(value: &Value) -> Result<T> {
    T::deserialize(ValueDeserializer(value)).map_err(super::build_draw_error)
}

struct ValueDeserializer<'a>(&'a Value);

fn to_serde_error(exception: Exception) -> Error {
    Error::custom(&exception.value)
}

impl<'a> ValueDeserializer<'a> {
    /// Returns the list's elements. A list may contain one large list many times, so each visit is
    /// metered.
    fn get_items(&self) -> Result<&'a [Value], Error> {
        let items = self.0.as_list().map_err(to_serde_error)?;
        meter::work(8 * items.len());
        Ok(items)
    }

    fn create_map_deserializer<'de>(
        items: &'a [Value],
    ) -> MapDeserializer<'de, impl Iterator<Item = (Self, Self)>, Error> {
        let pairs = items.as_chunks().0.iter();
        MapDeserializer::new(pairs.map(|[key, value]| (Self(key), Self(value))))
    }
}

impl IntoDeserializer<'_> for ValueDeserializer<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! read_as {
    ($($($method:ident)* => $visit:ident($convert:ident),)*) => {$($(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit(self.0.$convert().map_err(to_serde_error)?)
        }
    )*)*};
}

impl<'de> Deserializer<'de> for ValueDeserializer<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let text = self.0.text();
        meter::reserve(text.len());
        visitor.visit_str(&text)
    }

    read_as! {
        deserialize_bool => visit_bool(as_bool),
        deserialize_u16 deserialize_u32 deserialize_u64 => visit_i64(as_int),
        deserialize_f64 => visit_f64(as_double),
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.is_empty() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        SeqDeserializer::new(self.get_items()?.iter().map(ValueDeserializer))
            .deserialize_any(visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(Self::create_map_deserializer(self.get_items()?))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.get_items()? {
            [name] => visitor.visit_enum(name.to_string().into_deserializer()),
            items => {
                visitor.visit_enum(MapAccessDeserializer::new(Self::create_map_deserializer(items)))
            }
        }
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 f32 char str string bytes byte_buf unit unit_struct newtype_struct
        tuple_struct identifier ignored_any
    }
}
