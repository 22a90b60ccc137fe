//! Builds a tree from what the JSON or the YAML parser reads.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    fmt,
};

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

use super::{Content, Part};

/// The API server stores no object that is this large. Tiny values take a hundred times their text.
const MOST_VALUES: usize = 400_000;
pub const MERGE_KEY: &str = "<<";

#[derive(Clone, Copy)]
pub enum Syntax<'a> {
    /// With the line that the parser is at.
    Json(&'a Cell<u64>),
    Yaml,
}

#[derive(Debug, thiserror::Error)]
#[error("an object has more than the limit of {MOST_VALUES} values")]
pub struct TooManyValues;

/// Builds the values of one object.
pub struct Builder<'a> {
    syntax: Syntax<'a>,
    values: Cell<usize>,
    /// That of the last key.
    line: Cell<u64>,
    /// Each key that came again in its map, with its earlier line. As with kubectl, the last counts.
    pub overridden: RefCell<Vec<(u64, String)>>,
}

impl<'a> Builder<'a> {
    pub fn new(syntax: Syntax<'a>) -> Self {
        Self { syntax, values: Cell::new(0), line: Cell::new(1), overridden: RefCell::default() }
    }

    pub fn next_key<'de, A: MapAccess<'de>>(&self, entries: &mut A) -> Result<Option<String>, A::Error> {
        if let Syntax::Json(line) = self.syntax {
            let key = entries.next_key()?;
            self.line.set(line.get());
            return Ok(key);
        }
        let Some(key) = entries.next_key::<Spanned<String>>()? else { return Ok(None) };
        if key.value == MERGE_KEY && key.defined.span().len() > 2 {
            return Err(de::Error::custom("the key << is in quotes; remove them, or rename it"));
        }
        self.line.set(key.defined.line());
        Ok(Some(key.value))
    }

    /// That of the last key.
    pub fn line(&self) -> u64 {
        self.line.get()
    }

    /// Reads the value of `key`, which was the last.
    pub fn read_field<'de, A: MapAccess<'de>>(
        &self,
        key: String,
        entries: &mut A,
        fields: &mut BTreeMap<String, Part>,
    ) -> Result<(), A::Error> {
        let line = self.line();
        // It is often most of an object, and nothing reads it.
        let content = if key == "managedFields" {
            entries.next_value::<IgnoredAny>().map(|_| Content::Null)?
        } else {
            entries.next_value_seed(self)?.content
        };
        self.insert(fields, key, Part { line, content });
        Ok(())
    }

    /// For kubectl, what `<<` brings replaces the keys before it, which the YAML library would keep.
    fn insert(&self, fields: &mut BTreeMap<String, Part>, key: String, value: Part) {
        let is_merge = key == MERGE_KEY && matches!(self.syntax, Syntax::Yaml);
        match value.content {
            Content::Map(merged) if is_merge => fields.extend(merged),
            Content::List(maps) if is_merge => {
                maps.into_iter().rev().for_each(|map| self.insert(fields, key.clone(), map));
            }
            _ => {
                if let Some(earlier) = fields.get(&key) {
                    self.overridden.borrow_mut().push((earlier.line, key.clone()));
                }
                fields.insert(key, value);
            }
        }
    }

    fn part(&self, content: Content) -> Part {
        Part { line: self.line(), content }
    }
}

impl<'de> DeserializeSeed<'de> for &Builder<'_> {
    type Value = Part;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Part, D::Error> {
        self.values.update(|count| count + 1);
        if self.values.get() > MOST_VALUES {
            return Err(de::Error::custom(TooManyValues));
        }
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &Builder<'_> {
    type Value = Part;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Part, E> {
        Ok(self.part(Content::Null))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Part, E> {
        Ok(self.part(Content::Bool(value)))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Part, E> {
        Ok(self.part(Content::Whole(number)))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Part, E> {
        Ok(self.part(number.try_into().map_or_else(|_| Content::Text(number.to_string()), Content::Whole)))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Part, E> {
        Ok(self.part(Content::Fraction(number)))
    }

    fn visit_str<E>(self, text: &str) -> Result<Part, E> {
        Ok(self.part(Content::Text(text.into())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Part, A::Error> {
        let line = self.line();
        let items = std::iter::from_fn(|| {
            self.line.set(line);
            items.next_element_seed(self).transpose()
        });
        Ok(Part { line, content: Content::List(items.collect::<Result<_, _>>()?) })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Part, A::Error> {
        let (mut fields, mut first_line, own_line) = (BTreeMap::new(), None, self.line());
        while let Some(key) = self.next_key(&mut entries)? {
            first_line.get_or_insert(self.line());
            self.read_field(key, &mut entries, &mut fields)?;
        }
        Ok(Part { line: first_line.unwrap_or(own_line), content: Content::Map(fields) })
    }
}
