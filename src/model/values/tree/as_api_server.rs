//! Lets serde read a part of a manifest as the API server does: null is the zero value, and `1e3` a whole number.

use std::fmt;

use serde::de::{
    self, DeserializeOwned, Deserializer, IntoDeserializer, Visitor,
    value::{MapDeserializer, SeqDeserializer},
};

use super::{Content, Part};
use crate::model::text::{escaped, quoted, shortened};

const LONGEST_KEY: usize = 100;

/// Its text has the line, the key, and what was expected.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadValue(String);

impl de::Error for BadValue {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Self(cause.to_string())
    }

    fn missing_field(key: &'static str) -> Self {
        Self(format!("the key {key} is missing"))
    }
}

impl Part {
    /// `key` is its own, for the error.
    pub fn read<T: DeserializeOwned>(&self, key: &str) -> Result<T, BadValue> {
        T::deserialize(Keyed { key, part: self, is_item: false })
    }
}

#[derive(Clone, Copy)]
struct Keyed<'a> {
    key: &'a str,
    part: &'a Part,
    /// An item of a list has no key of its own, so `key` is the list's.
    is_item: bool,
}

impl Keyed<'_> {
    fn expected(self, what: &str) -> BadValue {
        let found = match &self.part.content {
            Content::Text(text) => quoted(text),
            Content::Fraction(number) if !number.is_finite() => "read as a number".into(),
            Content::List(_) => "a list".into(),
            Content::Map(_) => "a map".into(),
            _ => self.part.spelling().unwrap_or_default(),
        };
        let entry = if self.is_item { "an entry of " } else { "" };
        let key = escaped(&shortened(self.key, LONGEST_KEY));
        BadValue(format!("line {}: {entry}{key} is {found}; expected {what}", self.part.line))
    }
}

impl<'de> Deserializer<'de> for Keyed<'de> {
    type Error = BadValue;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, BadValue> {
        match &self.part.content {
            Content::Null => visitor.visit_unit(),
            Content::Bool(value) => visitor.visit_bool(*value),
            Content::Whole(number) => visitor.visit_i64(*number),
            Content::Fraction(number) => visitor.visit_f64(*number),
            Content::Text(text) => visitor.visit_str(text),
            Content::List(_) => self.deserialize_seq(visitor),
            Content::Map(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, BadValue> {
        if self.part.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, BadValue> {
        match self.part.content {
            Content::Null | Content::Bool(_) => visitor.visit_bool(self.part.is_true()),
            _ => Err(self.expected("true or false, without quotes")),
        }
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, BadValue> {
        let number = match self.part.content {
            Content::Null => Some(0),
            Content::Whole(number) => Some(number),
            Content::Fraction(number) => number.to_string().parse().ok(),
            _ => None,
        };
        visitor
            .visit_i64(number.ok_or_else(|| self.expected("a whole number in plain digits, without quotes"))?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, BadValue> {
        match &self.part.content {
            Content::Null | Content::Text(_) => visitor.visit_str(self.part.text().unwrap_or_default()),
            Content::List(_) | Content::Map(_) => Err(self.expected("text")),
            _ => Err(self.expected("text, so put it in quotes")),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, BadValue> {
        if !matches!(self.part.content, Content::Null | Content::List(_)) {
            return Err(self.expected("a list"));
        }
        let items = self.part.items().iter().map(|part| Self { part, is_item: true, ..self });
        visitor.visit_seq(SeqDeserializer::new(items))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, BadValue> {
        if !self.part.is_null() && !self.part.is_map() {
            return Err(self.expected("a map"));
        }
        let entries = self.part.entries().map(|(key, part)| (key, Self { key, part, is_item: false }));
        visitor.visit_map(MapDeserializer::new(entries))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, BadValue> {
        self.deserialize_map(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, BadValue> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 u8 u16 u32 u64 f32 f64 char str bytes byte_buf unit unit_struct newtype_struct
        tuple tuple_struct enum identifier
    }
}

impl<'de> IntoDeserializer<'de, BadValue> for Keyed<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
