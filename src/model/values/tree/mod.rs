//! A JSON or YAML document with the line of each value: a manifest, or the configuration.

mod as_api_server;
mod builder;
pub mod yaml;

use std::{collections::BTreeMap, ops::Index};

pub use as_api_server::BadValue;
pub use builder::{Builder, MERGE_KEY, Syntax, TooManyValues};
use serde::{Deserialize, Serialize};

/// An object, or a value within one.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Part {
    /// That of its key. An entry of a list has that of its first key, or else the list's.
    pub line: u64,
    pub content: Content,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub enum Content {
    #[default]
    Null,
    Bool(bool),
    Whole(i64),
    /// Also text such as `12e4567`, which the YAML library takes for infinity.
    Fraction(f64),
    Text(String),
    List(Vec<Part>),
    Map(BTreeMap<String, Part>),
}

impl Part {
    /// The value of a key, or null.
    pub fn get(&self, key: &str) -> &Self {
        static NULL: Part = Part { line: 0, content: Content::Null };
        let Content::Map(entries) = &self.content else { return &NULL };
        entries.get(key).unwrap_or(&NULL)
    }

    /// Follows keys such as `/spec/template`.
    pub fn at(&self, pointer: &str) -> &Self {
        pointer.split('/').skip(1).fold(self, Self::get)
    }

    /// None unless it is a map.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &Self)> {
        let entries = if let Content::Map(entries) = &self.content { Some(entries) } else { None };
        entries.into_iter().flatten().map(|(key, value)| (key.as_str(), value))
    }

    /// None unless it is a list.
    pub fn items(&self) -> &[Self] {
        if let Content::List(items) = &self.content { items } else { &[] }
    }

    pub fn text(&self) -> Option<&str> {
        if let Content::Text(text) = &self.content { Some(text) } else { None }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Null)
    }

    pub fn is_true(&self) -> bool {
        matches!(self.content, Content::Bool(true))
    }

    pub fn is_number(&self) -> bool {
        matches!(self.content, Content::Whole(_) | Content::Fraction(_))
    }

    pub fn is_map(&self) -> bool {
        matches!(self.content, Content::Map(_))
    }

    /// A single value as text, whatever YAML took it for.
    pub fn spelling(&self) -> Option<String> {
        match &self.content {
            Content::Bool(value) => Some(value.to_string()),
            Content::Whole(number) => Some(number.to_string()),
            Content::Fraction(number) => Some(number.to_string()),
            Content::Text(text) => Some(text.clone()),
            Content::Null | Content::List(_) | Content::Map(_) => None,
        }
    }

    /// Does nothing unless it is a map.
    pub fn set(&mut self, key: &str, value: Self) {
        if let Content::Map(entries) = &mut self.content {
            entries.insert(key.into(), value);
        }
    }

    /// A map with copies of these keys' values.
    pub fn only(&self, keys: &[&str]) -> Self {
        keys.iter().map(|&key| (key, self[key].clone())).collect()
    }
}

impl Index<&str> for Part {
    type Output = Self;

    fn index(&self, key: &str) -> &Self {
        self.get(key)
    }
}

impl From<Content> for Part {
    fn from(content: Content) -> Self {
        Self { line: 0, content }
    }
}

impl<'a> FromIterator<(&'a str, Self)> for Part {
    fn from_iter<I: IntoIterator<Item = (&'a str, Self)>>(entries: I) -> Self {
        Content::Map(entries.into_iter().map(|(key, value)| (key.into(), value)).collect()).into()
    }
}

impl FromIterator<Self> for Part {
    fn from_iter<I: IntoIterator<Item = Self>>(items: I) -> Self {
        Content::List(items.into_iter().collect()).into()
    }
}
