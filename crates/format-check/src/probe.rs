//! A deserializer that follows one path into a type and reports what the type expects there.
//!
//! It then fails on purpose. No value is built, so a type's validation does not obstruct it.

use std::any::type_name;
use std::cell::Cell;

use serde::Deserializer;
use serde::de::value::{BorrowedStrDeserializer, Error, U64Deserializer};
use serde::de::{
    DeserializeSeed, EnumAccess, Error as _, MapAccess, SeqAccess, VariantAccess, Visitor,
};

use crate::placeholder::Placeholder;

type Names = &'static [&'static str];

/// One step from a value to a part of it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Step {
    /// A field or a variant.
    Name(&'static str),
    /// An element of a sequence or a tuple, or a field or a variant by declaration order.
    Index(usize),
    MapKey,
    MapValue,
}

/// What a type expects. Options and newtypes are transparent, as they are in MessagePack.
#[derive(Clone, Copy)]
pub(crate) enum Shape {
    Scalar(&'static str),
    Sequence,
    Tuple(usize),
    Map,
    StructVariant(Names),
    Named(NamedType),
    /// The value of an unknown field.
    Ignored,
}

/// A struct or an enum.
#[derive(Clone, Copy)]
pub(crate) struct NamedType {
    /// The full path with generic arguments, which identifies the type within one build.
    pub id: &'static str,
    pub name: &'static str,
    pub members: Names,
    pub is_enum: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Probe<'a> {
    pub path: &'a [Step],
    pub placeholder: Placeholder,
    pub found: &'a Cell<Option<Shape>>,
}

impl Probe<'_> {
    fn report_shape<T>(self, shape: Shape) -> Result<T, Error> {
        self.found.set(Some(shape));
        Err(Error::custom("the probe has reached the end of its path"))
    }

    /// Reports `shape` at the end of the path, and otherwise takes the next step.
    fn descend<T>(
        self,
        shape: Shape,
        visit: impl FnOnce(Access) -> Result<T, Error>,
    ) -> Result<T, Error> {
        match self.path.split_first() {
            Some((&step, path)) => visit(Access { step, probe: Self { path, ..self } }),
            None => self.report_shape(shape),
        }
    }
}

type Visited<V> = Result<<V as Visitor<'static>>::Value, Error>;

macro_rules! report_scalars {
    ($($kind:literal: $($method:ident)*;)*) => {$($(
        fn $method<V: Visitor<'static>>(self, _: V) -> Visited<V> {
            self.report_shape(Shape::Scalar($kind))
        }
    )*)*};
}

impl Deserializer<'static> for Probe<'_> {
    type Error = Error;

    report_scalars! {
        "bool": deserialize_bool;
        "int": deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64;
        "int": deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64;
        "int128": deserialize_i128 deserialize_u128;
        "float": deserialize_f32 deserialize_f64;
        "str": deserialize_char deserialize_str deserialize_string deserialize_identifier;
        "bytes": deserialize_bytes deserialize_byte_buf;
        "unit": deserialize_unit;
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    /// The self-describing types in these formats hold other types only as sequences.
    fn deserialize_any<V: Visitor<'static>>(self, visitor: V) -> Visited<V> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'static>>(self, _: V) -> Visited<V> {
        self.report_shape(Shape::Ignored)
    }

    fn deserialize_option<V: Visitor<'static>>(self, visitor: V) -> Visited<V> {
        visitor.visit_some(self)
    }

    fn deserialize_unit_struct<V: Visitor<'static>>(self, _: &str, _: V) -> Visited<V> {
        self.report_shape(Shape::Tuple(0))
    }

    fn deserialize_newtype_struct<V: Visitor<'static>>(self, _: &str, visitor: V) -> Visited<V> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'static>>(self, visitor: V) -> Visited<V> {
        self.descend(Shape::Sequence, |access| visitor.visit_seq(access))
    }

    fn deserialize_tuple<V: Visitor<'static>>(self, length: usize, visitor: V) -> Visited<V> {
        self.descend(Shape::Tuple(length), |access| visitor.visit_seq(access))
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
        self.descend(Shape::Map, |access| visitor.visit_map(access))
    }

    fn deserialize_struct<V: Visitor<'static>>(
        self,
        name: &'static str,
        members: Names,
        visitor: V,
    ) -> Visited<V> {
        let named = NamedType { id: type_name::<V::Value>(), name, members, is_enum: false };
        self.descend(Shape::Named(named), |access| visitor.visit_map(access))
    }

    fn deserialize_enum<V: Visitor<'static>>(
        self,
        name: &'static str,
        members: Names,
        visitor: V,
    ) -> Visited<V> {
        let named = NamedType { id: type_name::<V::Value>(), name, members, is_enum: true };
        self.descend(Shape::Named(named), |access| visitor.visit_enum(access))
    }
}

impl VariantAccess<'static> for Probe<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        self.report_shape(Shape::Scalar("unit"))
    }

    fn newtype_variant_seed<S: DeserializeSeed<'static>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'static>>(self, length: usize, visitor: V) -> Visited<V> {
        self.deserialize_tuple(length, visitor)
    }

    fn struct_variant<V: Visitor<'static>>(self, fields: Names, visitor: V) -> Visited<V> {
        self.descend(Shape::StructVariant(fields), |access| visitor.visit_map(access))
    }
}

/// Offers a visitor the one part of a value that `step` selects.
struct Access<'a> {
    step: Step,
    probe: Probe<'a>,
}

impl Access<'_> {
    fn deserialize_key<S: DeserializeSeed<'static>>(&self, seed: S) -> Result<S::Value, Error> {
        match self.step {
            Step::Name(name) => seed.deserialize(BorrowedStrDeserializer::new(name)),
            Step::Index(index) => seed.deserialize(U64Deserializer::new(index as u64)),
            Step::MapKey => seed.deserialize(self.probe),
            Step::MapValue => seed.deserialize(self.probe.placeholder),
        }
    }
}

impl SeqAccess<'static> for Access<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'static>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        match &mut self.step {
            Step::Index(remaining) if *remaining > 0 => {
                *remaining -= 1;
                seed.deserialize(self.probe.placeholder).map(Some)
            }
            _ => seed.deserialize(self.probe).map(Some),
        }
    }
}

impl MapAccess<'static> for Access<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'static>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.deserialize_key(seed).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'static>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self.probe)
    }
}

impl<'a> EnumAccess<'static> for Access<'a> {
    type Error = Error;
    type Variant = Probe<'a>;

    fn variant_seed<S: DeserializeSeed<'static>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Probe<'a>), Error> {
        Ok((self.deserialize_key(seed)?, self.probe))
    }
}
