//! Lets serde read a YAML document as people type it, so that every error names its key, its value and its line.

use std::{cell::RefCell, fmt, str::FromStr};

use serde::de::{
    self, Deserialize, DeserializeOwned, DeserializeSeed, Deserializer, Error as _, IntoDeserializer,
    Visitor,
    value::{MapDeserializer, SeqDeserializer},
};
use serde_path_to_error::Segment;
use serde_saphyr::Spanned;

use super::ConfigError;
use crate::model::{
    text::{escaped, quoted},
    values::tree::{Builder, Content, Part, Syntax, yaml},
};

#[derive(Default)]
pub struct Document {
    root: Part,
    /// One for each key that a later one overrides.
    pub warnings: Vec<String>,
    unknown_keys: RefCell<Vec<ConfigError>>,
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let builder = Builder::new(Syntax::Yaml);
        let root = builder.deserialize(deserializer)?;
        let ignored = |(line, key): (u64, String)| {
            format!("line {line}: the key {} is ignored, since it comes again", quoted(&key))
        };
        let warnings = builder.overridden.take().into_iter().map(ignored).collect();
        Ok(Self { root, warnings, ..Self::default() })
    }
}

impl Document {
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        // Unlike in a manifest, `010` is 10 and `no` can be a name: stored configurations must keep their meaning.
        let mut options = yaml::options();
        options.strict_booleans = true;
        let documents: Vec<Spanned<Self>> = serde_saphyr::from_str_multiple_with_options(text, options)
            .map_err(|error| ConfigError::Syntax(escaped(&yaml::explain(&error))))?;
        let mut documents = documents.into_iter();
        let first = documents.next().map(|first| first.value).unwrap_or_default();
        if let Some(second) = documents.next() {
            let line = second.referenced.line();
            return Err(ConfigError::Syntax(format!(
                "line {line}: a second document begins; remove the --- before it"
            )));
        }
        Ok(first)
    }

    pub fn root(&self) -> Setting<'_> {
        Setting { document: self, part: &self.root, path: String::new() }
    }

    pub fn into_unknown_keys(self) -> Vec<ConfigError> {
        self.unknown_keys.into_inner()
    }
}

/// A value of the configuration, and where it stands.
#[derive(Clone)]
pub struct Setting<'a> {
    document: &'a Document,
    part: &'a Part,
    path: String,
}

impl<'a> Setting<'a> {
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        serde_path_to_error::deserialize(self.clone()).map_err(|error| {
            let step = |entry: Self, segment: &Segment| match segment {
                Segment::Map { key } => entry.get(key).unwrap_or(entry),
                Segment::Seq { index } => entry.items().nth(*index).unwrap_or(entry),
                Segment::Enum { .. } | Segment::Unknown => entry,
            };
            error.path().iter().fold(self.clone(), step).error(error.inner())
        })
    }

    pub fn error(&self, cause: impl fmt::Display) -> ConfigError {
        let key = if self.path.is_empty() { "the configuration" } else { &self.path };
        let subject = match self.part.spelling() {
            Some(text) => format!("{key} {}", quoted(&text)),
            None => key.to_owned(),
        };
        ConfigError::Invalid { line: self.part.line.max(1), subject, cause: cause.to_string() }
    }

    pub fn get(&self, name: &str) -> Option<Self> {
        self.entries().find(|&(key, _)| key == name).map(|(_, entry)| entry)
    }

    /// Notes each key that is not in `known`.
    pub fn expect_keys(&self, known: &[&str]) {
        let unknown = self.entries().filter(|(key, _)| !known.contains(key));
        let nearest = |key: &str| known.iter().min_by_key(|known| strsim::osa_distance(key, known));
        self.document.unknown_keys.borrow_mut().extend(unknown.map(|(key, entry)| ConfigError::UnknownKey {
            line: entry.part.line,
            key: quoted(&entry.path),
            nearest: nearest(key).copied().unwrap_or_default().into(),
            known: known.join(", "),
        }));
    }

    fn entries(&self) -> impl Iterator<Item = (&'a str, Self)> {
        let mut entries: Vec<_> = self.part.entries().collect();
        // The first error in the file is the one to tell.
        entries.sort_by_key(|(_, part)| part.line);
        entries.into_iter().map(|(key, part)| (key, Self { part, path: self.path_to(key), ..*self }))
    }

    fn items(&self) -> impl Iterator<Item = Self> + use<'a> {
        let list = self.clone();
        let item = move |(index, part)| Self { part, path: format!("{}[{index}]", list.path), ..list };
        self.part.items().iter().enumerate().map(item)
    }

    /// A single value as text, so that `5` and `"5"` are the same.
    fn text(&self) -> Result<String, Cause> {
        let cause = if self.part.is_null() { "it has no value" } else { "expected a single value" };
        self.part.spelling().map(|text| text.trim().into()).ok_or_else(|| Cause::custom(cause))
    }

    fn one_of(&self, names: &[&'static str]) -> Result<&'static str, Cause> {
        let text = self.text()?;
        let chosen = names.iter().copied().find(|name| name.eq_ignore_ascii_case(&text));
        chosen.ok_or_else(|| Cause(format!("expected {}", names.join(" or "))))
    }

    fn path_to(&self, key: &str) -> String {
        if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) }
    }
}

/// What is wrong with a value. `Setting::read` adds where it stands.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Cause(String);

impl de::Error for Cause {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Self(cause.to_string())
    }

    fn missing_field(key: &'static str) -> Self {
        Self(format!("the key {key} is missing"))
    }
}

impl<'de> Deserializer<'de> for Setting<'de> {
    type Error = Cause;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Cause> {
        visitor.visit_string(self.text()?)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Cause> {
        match self.text()?.to_lowercase().as_str() {
            "true" | "yes" | "y" | "on" => visitor.visit_bool(true),
            "false" | "no" | "n" | "off" => visitor.visit_bool(false),
            _ => Err(Cause::custom("expected true or false")),
        }
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Cause> {
        visitor.visit_u32(whole_number(&self.text()?, 0).map_err(Cause)?)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Cause> {
        visitor.visit_u64(whole_number(&self.text()?, 0).map_err(Cause)?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Cause> {
        if self.part.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Cause> {
        visitor.visit_enum(self.one_of(names)?.into_deserializer())
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Cause> {
        let Content::List(_) = self.part.content else { return Err(Cause::custom("expected a list")) };
        visitor.visit_seq(SeqDeserializer::new(self.items()))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Cause> {
        if !self.part.is_map() {
            return Err(Cause(format!("expected a map with the keys {}", keys.join(", "))));
        }
        self.expect_keys(keys);
        visitor.visit_map(MapDeserializer::new(self.entries().filter(|(key, _)| keys.contains(key))))
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 f32 f64 char str string bytes byte_buf unit unit_struct newtype_struct
        tuple tuple_struct map identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de, Cause> for Setting<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// `least` is for the error, and is the lowest `T`.
pub fn whole_number<T: FromStr>(text: &str, least: u8) -> Result<T, String> {
    text.replace('_', "")
        .parse()
        .map_err(|_| format!("expected a whole number from {least}, of a usable size"))
}

/// For `deserialize_with`: a value that `parse` makes of its text.
pub fn from_text<'de, D: Deserializer<'de>, T, E: fmt::Display>(
    value: D,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Result<T, D::Error> {
    parse(&String::deserialize(value)?).map_err(D::Error::custom)
}
