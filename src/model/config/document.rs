//! Lets serde read a YAML document as people type it, so that every error names its key, its value and its line.

use std::{cell::RefCell, collections::HashSet, fmt, str::FromStr};

use serde::de::{
    self, Deserialize, DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor,
    value::{MapDeserializer, SeqDeserializer},
};
use serde_path_to_error::Segment;
use serde_saphyr::Spanned;

use super::ConfigError;
use crate::model::{
    text::{escaped, quoted},
    values::manifest::yaml,
};

/// Scalars stay text, so that `5` and `"5"` are the same.
#[derive(Debug)]
enum Node {
    Null,
    Text(String),
    List(Vec<Spanned<Node>>),
    Map(Vec<(Spanned<String>, Node)>),
}

impl Node {
    /// Of a key that is given twice, the last counts. Adds a warning for each that does not.
    fn drop_overridden(&mut self, warnings: &mut Vec<String>) {
        match self {
            Self::Null | Self::Text(_) => {}
            Self::List(items) => items.iter_mut().for_each(|item| item.value.drop_overridden(warnings)),
            Self::Map(entries) => {
                let mut later = HashSet::new();
                for (key, mut node) in std::mem::take(entries).into_iter().rev() {
                    if later.insert(key.value.clone()) {
                        node.drop_overridden(warnings);
                        entries.push((key, node));
                    } else {
                        let (line, key) = (key.referenced.line(), quoted(&key.value));
                        warnings.push(format!("line {line}: the key {key} is ignored, since it comes again"));
                    }
                }
                entries.reverse();
            }
        }
    }
}

struct NodeVisitor;

macro_rules! visit_as_text {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Node, E> {
            Ok(Node::Text(value.to_string()))
        }
    )*};
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    visit_as_text!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>().map(Node::Map)
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

pub struct Document {
    root: Node,
    pub warnings: Vec<String>,
    unknown_keys: RefCell<Vec<ConfigError>>,
}

impl Document {
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        // Unlike in a manifest, `010` is 10 and `no` can be a name: stored configurations must keep their meaning.
        let mut options = yaml::options();
        options.strict_booleans = true;
        let documents: Vec<Spanned<Node>> = serde_saphyr::from_str_multiple_with_options(text, options)
            .map_err(|error| ConfigError::Syntax(escaped(&yaml::explain(&error))))?;
        let mut documents = documents.into_iter();
        let mut root = documents.next().map_or(Node::Null, |first| first.value);
        if let Some(second) = documents.next() {
            let line = second.referenced.line();
            return Err(ConfigError::Syntax(format!(
                "line {line}: a second document begins; remove the --- before it"
            )));
        }
        let mut warnings = Vec::new();
        root.drop_overridden(&mut warnings);
        Ok(Self { root, warnings, unknown_keys: RefCell::default() })
    }

    pub fn root(&self) -> Entry<'_> {
        Entry { document: self, node: &self.root, path: String::new(), line: 1 }
    }

    pub fn into_unknown_keys(self) -> Vec<ConfigError> {
        self.unknown_keys.into_inner()
    }
}

/// A value and where it stands.
#[derive(Clone)]
pub struct Entry<'a> {
    document: &'a Document,
    node: &'a Node,
    path: String,
    line: u64,
}

impl<'a> Entry<'a> {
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
        let subject = match self.node {
            Node::Text(text) => format!("{key} {}", quoted(text)),
            _ => key.to_owned(),
        };
        ConfigError::Invalid { line: self.line, subject, cause: cause.to_string() }
    }

    pub fn get(&self, name: &str) -> Option<Self> {
        self.entries().find(|&(key, _)| key == name).map(|(_, entry)| entry)
    }

    /// Notes each key that is not in `known`.
    pub fn expect_keys(&self, known: &[&str]) {
        let unknown = self.entries().filter(|(key, _)| !known.contains(key));
        let nearest = |key: &str| known.iter().min_by_key(|known| strsim::osa_distance(key, known));
        self.document.unknown_keys.borrow_mut().extend(unknown.map(|(key, entry)| ConfigError::UnknownKey {
            line: entry.line,
            key: quoted(&entry.path),
            nearest: nearest(key).copied().unwrap_or_default().into(),
            known: known.join(", "),
        }));
    }

    fn entries(&self) -> impl Iterator<Item = (&'a str, Self)> {
        let entries = if let Node::Map(entries) = self.node { entries.as_slice() } else { &[] };
        entries.iter().map(|(key, node)| {
            (
                key.value.as_str(),
                Self { node, path: self.path_to(&key.value), line: key.referenced.line(), ..*self },
            )
        })
    }

    fn items(&self) -> impl Iterator<Item = Self> + use<'a> {
        let (list, items) =
            (self.clone(), if let Node::List(items) = self.node { items.as_slice() } else { &[] });
        items.iter().enumerate().map(move |(index, item)| Self {
            node: &item.value,
            path: format!("{}[{index}]", list.path),
            line: item.referenced.line(),
            ..list
        })
    }

    fn text(&self) -> Result<&'a str, Cause> {
        match self.node {
            Node::Text(text) => Ok(text.trim()),
            Node::Null => Err(Cause::custom("it has no value")),
            _ => Err(Cause::custom("expected a single value")),
        }
    }

    fn one_of(&self, names: &[&'static str]) -> Result<&'static str, Cause> {
        let text = self.text()?;
        let chosen = names.iter().copied().find(|name| name.eq_ignore_ascii_case(text));
        chosen.ok_or_else(|| Cause(format!("expected {}", names.join(" or "))))
    }

    fn path_to(&self, key: &str) -> String {
        if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) }
    }
}

/// What is wrong with a value. `Entry::read` adds where it stands.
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

impl<'de> Deserializer<'de> for Entry<'de> {
    type Error = Cause;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Cause> {
        visitor.visit_str(self.text()?)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Cause> {
        match self.text()?.to_lowercase().as_str() {
            "true" | "yes" | "y" | "on" => visitor.visit_bool(true),
            "false" | "no" | "n" | "off" => visitor.visit_bool(false),
            _ => Err(Cause::custom("expected true or false")),
        }
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Cause> {
        visitor.visit_u32(whole_number(self.text()?, 0).map_err(Cause)?)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Cause> {
        visitor.visit_u64(whole_number(self.text()?, 0).map_err(Cause)?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Cause> {
        if matches!(self.node, Node::Null) { visitor.visit_none() } else { visitor.visit_some(self) }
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
        let Node::List(_) = self.node else { return Err(Cause::custom("expected a list")) };
        visitor.visit_seq(SeqDeserializer::new(self.items()))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Cause> {
        let Node::Map(_) = self.node else {
            return Err(Cause(format!("expected a map with the keys {}", keys.join(", "))));
        };
        self.expect_keys(keys);
        visitor.visit_map(MapDeserializer::new(self.entries().filter(|(key, _)| keys.contains(key))))
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 f32 f64 char str string bytes byte_buf unit unit_struct newtype_struct
        tuple tuple_struct map identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de, Cause> for Entry<'de> {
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
