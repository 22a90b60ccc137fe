//! Reads JSON or YAML as a stream of objects. One object is in memory at a time, also within a list.

use std::{
    cell::Cell,
    collections::BTreeMap,
    fmt,
    io::{self, BufRead, BufReader, Cursor, Read},
    marker::PhantomData,
};

use serde::de::{
    self, Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor,
};
use serde_json::error::Category;
use serde_saphyr::{MergeKeyPolicy, NonFiniteFloatPolicy, Spanned};

use super::found::{Found, FromObject};
use crate::model::values::manifest::{Content, Part, yaml};

/// The API server stores no object that is this large.
const MOST_VALUES: usize = 400_000;
/// Likewise.
const LARGEST_OBJECT: u64 = 4 << 20;
const MERGE_KEY: &str = "<<";

/// `text` is UTF-8.
pub fn read<T: FromObject>(mut text: impl Read) -> Result<Found<T>, String> {
    let mut start = Vec::new();
    text.by_ref().take(LARGEST_OBJECT).read_to_end(&mut start).map_err(|error| error.to_string())?;
    let whole = BufReader::new(start.as_slice().chain(text));
    let found = if is_json(&start) { read_json(whole)? } else { read_yaml(whole)? };
    found.finish()
}

/// As for kubectl, what is not JSON is YAML. JSON has a far faster parser, and may be several values with no `---`.
fn is_json(start: &[u8]) -> bool {
    let mut values = serde_json::Deserializer::from_slice(start).into_iter::<IgnoredAny>();
    values.find_map(Result::err).is_none_or(|error| error.is_eof())
}

fn read_json<T: FromObject>(text: impl Read) -> Result<Found<T>, String> {
    let (line, mut found) = (Cell::new(1), Found::default());
    let mut parser = serde_json::Deserializer::from_reader(CountingLines { text, line: &line });
    loop {
        match parser.end() {
            Ok(()) => return Ok(found),
            Err(error) if error.is_io() => return Err(explain_json(error)),
            Err(_more_follows) => {}
        }
        found.merge(Finder::new(Syntax::Json(&line)).deserialize(&mut parser).map_err(explain_json)?);
    }
}

fn explain_json(error: serde_json::Error) -> String {
    let line = error.line();
    match error.classify() {
        Category::Io => io::Error::from(error).to_string(),
        Category::Eof => format!("line {line}: it ends before its brackets are closed, as if it was cut off"),
        Category::Data => format!("line {line}: {TooManyValues}"),
        Category::Syntax => format!("line {line}: this is not valid JSON, or {}", yaml::too_deep()),
    }
}

/// The JSON parser takes one byte at a time, so this is the line that it is at.
struct CountingLines<'a, R> {
    text: R,
    line: &'a Cell<u64>,
}

impl<R: Read> Read for CountingLines<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.text.read(buffer)?;
        self.line
            .update(|line| line + buffer[..count].iter().map(|&byte| u64::from(byte == b'\n')).sum::<u64>());
        Ok(count)
    }
}

/// kubectl reads YAML 1.1, in which `yes` is true and `010` is 8.
fn read_yaml<T: FromObject>(text: impl BufRead) -> Result<Found<T>, String> {
    let mut text = OldLineBreaks { text, line: Cursor::default() };
    let (mut options, mut found) = (yaml::options(), Found::default());
    options.strict_booleans = false;
    options.legacy_octal_numbers = true;
    options.non_finite_float_policy = NonFiniteFloatPolicy::PassThrough;
    options.merge_keys = MergeKeyPolicy::AsOrdinary;
    for document in serde_saphyr::read_with_options(&mut text, options) {
        found.merge(document.map_err(|error| yaml::explain(&error))?);
    }
    Ok(found)
}

/// YAML 1.1 has three more line breaks. To the library they are text, so that a comment would hide what follows one.
struct OldLineBreaks<R> {
    text: R,
    line: Cursor<String>,
}

impl<R: BufRead> Read for OldLineBreaks<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.line.fill_buf()?.is_empty() {
            let mut line = String::new();
            self.text.read_line(&mut line)?;
            // `cat` leaves each file's byte-order mark.
            let line = line.trim_start_matches('\u{feff}');
            self.line = Cursor::new(line.replace(['\u{85}', '\u{2028}', '\u{2029}'], "\n"));
        }
        self.line.read(buffer)
    }
}

#[derive(Clone, Copy)]
enum Syntax<'a> {
    /// With the line that the parser is at.
    Json(&'a Cell<u64>),
    Yaml,
}

impl Syntax<'_> {
    /// With its line.
    fn next_key<'de, A: MapAccess<'de>>(self, entries: &mut A) -> Result<Option<(String, u64)>, A::Error> {
        Ok(match self {
            Self::Json(line) => entries.next_key()?.map(|key| (key, line.get())),
            Self::Yaml => entries.next_key::<Spanned<String>>()?.map(|key| {
                // In quotes it merges nothing, and they stay so as to tell.
                let is_quoted_merge = key.value == MERGE_KEY && key.defined.span().len() > 2;
                (if is_quoted_merge { format!("'{MERGE_KEY}'") } else { key.value }, key.defined.line())
            }),
        })
    }

    /// For kubectl, what `<<` brings replaces the keys before it, which the YAML library would keep.
    fn insert(self, fields: &mut BTreeMap<String, Part>, key: String, value: Part) {
        match (self, value.content) {
            (Self::Yaml, Content::Map(merged)) if key == MERGE_KEY => fields.extend(merged),
            (Self::Yaml, Content::List(maps)) if key == MERGE_KEY => {
                maps.into_iter().rev().for_each(|map| self.insert(fields, key.clone(), map));
            }
            (_, content) => drop(fields.insert(key, Part { content, ..value })),
        }
    }
}

/// Implements the methods of a `Visitor` that take a single value, with one that takes its `Content`.
macro_rules! visit_scalars {
    () => {
        visit_scalars!(
            visit_bool(bool) Content::Bool,
            visit_i64(i64) Content::Whole,
            visit_u64(u64) |number: u64| Content::Whole(number.try_into().unwrap_or(i64::MAX)),
            visit_f64(f64) Content::Fraction,
            visit_str(&str) |text: &str| Content::Text(text.into())
        );

        fn visit_unit<E>(self) -> Result<Self::Value, E> {
            Ok(self.single(Content::Null))
        }

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("any value")
        }
    };
    ($($method:ident($type:ty) $content:expr),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Self::Value, E> {
            Ok(self.single($content(value)))
        }
    )*};
}

impl<'de, T: FromObject> Deserialize<'de> for Found<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Finder::new(Syntax::Yaml).deserialize(deserializer)
    }
}

/// Takes a value for an object, or for a list of them.
struct Finder<'a, T>(Syntax<'a>, PhantomData<T>);

impl<'a, T: FromObject> Finder<'a, T> {
    fn new(syntax: Syntax<'a>) -> Self {
        Self(syntax, PhantomData)
    }

    #[expect(clippy::unused_self, reason = "`visit_scalars` calls it")]
    fn single(self, _: Content) -> Found<T> {
        Found::default()
    }
}

impl<'de, T: FromObject> DeserializeSeed<'de> for Finder<'_, T> {
    type Value = Found<T>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Found<T>, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de, T: FromObject> Visitor<'de> for Finder<'_, T> {
    type Value = Found<T>;

    visit_scalars!();

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Found<T>, A::Error> {
        let mut found = Found::default();
        while let Some(item) = items.next_element_seed(Self::new(self.0))? {
            found.merge(item);
        }
        Ok(found)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Found<T>, A::Error> {
        let (syntax, room) = (self.0, Cell::new(MOST_VALUES));
        let (mut fields, mut items, mut first_line) = (BTreeMap::new(), None, None);
        while let Some((key, line)) = syntax.next_key(&mut entries)? {
            first_line.get_or_insert(line);
            if key == "items" {
                items = Some(entries.next_value_seed(Self::new(syntax))?);
            } else if ["apiVersion", "kind", "metadata", MERGE_KEY].contains(&key.as_str()) || T::reads(&key)
            {
                let value = entries.next_value_seed(Builder { syntax, room: &room, line })?;
                syntax.insert(&mut fields, key, Part { line, ..value });
            } else {
                entries.next_value::<IgnoredAny>()?;
            }
        }
        let Some(line) = first_line else { return Ok(Found::default()) };
        Ok(Found::of(&Part { line, content: Content::Map(fields) }, items))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("an object has more than the limit of {MOST_VALUES} values")]
struct TooManyValues;

/// Builds a `Part` within the room that its object has left. Tiny values take a hundred times their text.
#[derive(Clone, Copy)]
struct Builder<'a> {
    syntax: Syntax<'a>,
    room: &'a Cell<usize>,
    /// That of the nearest key above.
    line: u64,
}

impl Builder<'_> {
    fn single(self, content: Content) -> Part {
        Part { line: self.line, content }
    }
}

impl<'de> DeserializeSeed<'de> for Builder<'_> {
    type Value = Part;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Part, D::Error> {
        self.room.set(self.room.get().checked_sub(1).ok_or_else(|| de::Error::custom(TooManyValues))?);
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Builder<'_> {
    type Value = Part;

    visit_scalars!();

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Part, A::Error> {
        let items = std::iter::from_fn(|| items.next_element_seed(self).transpose());
        Ok(self.single(Content::List(items.collect::<Result<_, _>>()?)))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Part, A::Error> {
        let (mut fields, mut first_line) = (BTreeMap::new(), None);
        while let Some((key, line)) = self.syntax.next_key(&mut entries)? {
            first_line.get_or_insert(line);
            if key == "managedFields" {
                entries.next_value::<IgnoredAny>()?;
            } else {
                let value = entries.next_value_seed(Self { line, ..self })?;
                self.syntax.insert(&mut fields, key, Part { line, ..value });
            }
        }
        Ok(Part { line: first_line.unwrap_or(self.line), content: Content::Map(fields) })
    }
}
