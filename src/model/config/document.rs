//! Walks a YAML document so that every error names its key, its value and its line.

use std::{cell::RefCell, fmt, str::FromStr};

use serde::de::{self, Deserialize, Deserializer};
use serde_saphyr::Spanned;

use super::ConfigError;
use crate::model::text::{escaped, quoted};

/// Scalars stay text, so that `5` and `"5"` are the same.
#[derive(Debug)]
enum Node {
    Null,
    Text(String),
    List(Vec<Spanned<Node>>),
    Map(Vec<(Spanned<String>, Node)>),
}

struct NodeVisitor;

macro_rules! visit_as_text {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Node, E> {
            Ok(Node::Text(value.to_string()))
        }
    )*};
}

impl<'de> de::Visitor<'de> for NodeVisitor {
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
    unknown_keys: RefCell<Vec<ConfigError>>,
}

impl Document {
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
        let root = serde_saphyr::from_str_with_options(text, options)
            .map_err(|error| ConfigError::Syntax(escaped(&error.to_string())))?;
        Ok(Self { root, unknown_keys: RefCell::default() })
    }

    pub fn root(&self) -> Field<'_> {
        Field { document: self, node: &self.root, path: String::new(), line: 1 }
    }

    pub fn into_unknown_keys(self) -> Vec<ConfigError> {
        self.unknown_keys.into_inner()
    }
}

/// A value and where it stands.
pub struct Field<'a> {
    document: &'a Document,
    node: &'a Node,
    path: String,
    line: u64,
}

impl Field<'_> {
    pub fn is_null(&self) -> bool {
        matches!(self.node, Node::Null)
    }

    pub fn error(&self, cause: impl fmt::Display) -> ConfigError {
        let key = if self.path.is_empty() { "the configuration" } else { &self.path };
        let subject = match self.node {
            Node::Text(text) => format!("{key} {}", quoted(text)),
            _ => key.to_owned(),
        };
        ConfigError::Invalid { line: self.line, subject, cause: cause.to_string() }
    }

    pub fn text(&self) -> Result<&str, ConfigError> {
        match self.node {
            Node::Text(text) => Ok(text.trim()),
            Node::Null => Err(self.error("it has no value")),
            _ => Err(self.error("expected a single value")),
        }
    }

    pub fn parse<T: FromStr<Err: fmt::Display>>(&self) -> Result<T, ConfigError> {
        self.text()?.parse().map_err(|cause| self.error(cause))
    }

    pub fn number<T: FromStr>(&self, least: u8) -> Result<T, ConfigError> {
        let digits = self.text()?.replace('_', "");
        digits
            .parse()
            .map_err(|_| self.error(format_args!("expected a whole number from {least}, of a usable size")))
    }

    pub fn one_of<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, ConfigError> {
        let text = self.text()?;
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        chosen.map(|&(_, value)| value).ok_or_else(|| {
            let names: Vec<&str> = choices.iter().map(|&(name, _)| name).collect();
            self.error(format_args!("expected {}", names.join(" or ")))
        })
    }

    pub fn flag(&self) -> Result<bool, ConfigError> {
        self.one_of(&[("true", true), ("false", false)])
    }

    pub fn items(&self) -> Result<Vec<Self>, ConfigError> {
        let Node::List(items) = self.node else { return Err(self.error("expected a list")) };
        let fields = items.iter().enumerate().map(|(index, item)| Self {
            document: self.document,
            node: &item.value,
            path: format!("{}[{index}]", self.path),
            line: item.referenced.line(),
        });
        Ok(fields.collect())
    }

    /// Checks that this is a map, and notes each key that is not in `known`.
    pub fn expect_keys(&self, known: &[&str]) -> Result<(), ConfigError> {
        let Node::Map(entries) = self.node else {
            return Err(self.error(format_args!("expected a map with the keys {}", known.join(", "))));
        };
        let unknown = entries.iter().filter(|(key, _)| !known.contains(&key.value.as_str()));
        self.document.unknown_keys.borrow_mut().extend(unknown.map(|(key, _)| ConfigError::UnknownKey {
            line: key.referenced.line(),
            key: quoted(&self.path_to(&key.value)),
            known: known.join(", "),
        }));
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<Self> {
        let Node::Map(entries) = self.node else { return None };
        let (key, node) = entries.iter().find(|(key, _)| key.value == name)?;
        Some(Self { document: self.document, node, path: self.path_to(name), line: key.referenced.line() })
    }

    pub fn require(&self, name: &str) -> Result<Self, ConfigError> {
        self.get(name).ok_or_else(|| self.error(format_args!("the key {name} is missing")))
    }

    /// Reads the key `name`, or gives `default` without it.
    pub fn read_or<T>(
        &self,
        name: &str,
        default: T,
        read: impl FnOnce(&Self) -> Result<T, ConfigError>,
    ) -> Result<T, ConfigError> {
        self.get(name).map_or(Ok(default), |field| read(&field))
    }

    fn path_to(&self, key: &str) -> String {
        if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) }
    }
}
