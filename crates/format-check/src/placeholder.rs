//! A deserializer that yields a minimal value of any type.

use serde::de::value::{Error, MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{IntoDeserializer, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};

/// Supplies the tuple elements and map keys that precede the position being probed.
#[derive(Clone, Copy)]
pub(crate) struct Placeholder {
    number: u8,
    text: &'static str,
}

impl Placeholder {
    /// Some types reject zero, and others reject every index but zero. A text may have to name a
    /// Tcl command or an encoding.
    pub const CANDIDATES: [Self; 3] = [
        Self { number: 1, text: "list" },
        Self { number: 0, text: "list" },
        Self { number: 1, text: "utf-8" },
    ];
}

impl IntoDeserializer<'static, Error> for Placeholder {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

type Visited<V> = Result<<V as Visitor<'static>>::Value, Error>;

impl Deserializer<'static> for Placeholder {
    type Error = Error;

    forward_to_deserialize_any! {
        <V: Visitor<'static>>
        i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 identifier ignored_any
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    fn deserialize_any<V: Visitor<'static>>(self, visitor: V) -> Visited<V> {
        visitor.visit_u8(self.number)
    }

    fn deserialize_bool<V: Visitor<'static>>(self, visitor: V) -> Visited<V> {
        visitor.visit_bool(false)
    }

    fn deserialize_char<V: Visitor<'static>>(self, visitor: V) -> Visited<V> {
        visitor.visit_char('a')
    }

    fn deserialize_str<V: Visitor<'static>>(self, visitor: V) -> Visited<V> {
        visitor.visit_borrowed_str(self.text)
    }

    fn deserialize_string<V: Visitor<'static>>(self, visitor: V) -> Visited<V> {
        self.deserialize_str(visitor)
    }

    fn deserialize_bytes<V: Visitor<'static>>(self, visitor: V) -> Visited<V> {
        visitor.visit_borrowed_bytes(&[0; 32])
    }

    fn deserialize_byte_buf<V: Visitor<'static>>(self, visitor: V) -> Visited<V> {
        self.deserialize_bytes(visitor)
    }

    fn deserialize_option<V: Visitor<'static>>(self, visitor: V) -> Visited<V> {
        visitor.visit_none()
    }

    fn deserialize_unit<V: Visitor<'static>>(self, visitor: V) -> Visited<V> {
        visitor.visit_unit()
    }

    fn deserialize_unit_struct<V: Visitor<'static>>(self, _: &str, visitor: V) -> Visited<V> {
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'static>>(self, _: &str, visitor: V) -> Visited<V> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'static>>(self, visitor: V) -> Visited<V> {
        self.deserialize_tuple(0, visitor)
    }

    fn deserialize_tuple<V: Visitor<'static>>(self, length: usize, visitor: V) -> Visited<V> {
        visitor.visit_seq(SeqDeserializer::new(std::iter::repeat_n(self, length)))
    }

    fn deserialize_tuple_struct<V: Visitor<'static>>(
        self,
        _: &str,
        length: usize,
        visitor: V,
    ) -> Visited<V> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_map<V: Visitor<'static>>(self, visitor: V) -> Visited<V> {
        visitor.visit_map(MapDeserializer::new(std::iter::empty::<(Self, Self)>()))
    }

    fn deserialize_struct<V: Visitor<'static>>(
        self,
        _: &str,
        fields: &[&str],
        visitor: V,
    ) -> Visited<V> {
        self.deserialize_tuple(fields.len(), visitor)
    }

    fn deserialize_enum<V: Visitor<'static>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Visited<V> {
        let first_variant = MapDeserializer::new(variants.iter().take(1).map(|&it| (it, self)));
        visitor.visit_enum(MapAccessDeserializer::new(first_variant))
    }
}
