//! Reads JSON or YAML as a stream of objects. One object is in memory at a time, also within a list.

use std::{
    cell::Cell,
    collections::BTreeMap,
    fmt,
    io::{self, BufRead, BufReader, Cursor, Read},
    marker::PhantomData,
};

use serde::de::{Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::error::Category;
use serde_saphyr::{MergeKeyPolicy, NonFiniteFloatPolicy};

use super::found::{Found, FromObject};
use crate::model::values::tree::{Builder, Content, MERGE_KEY, Part, Syntax, TooManyValues, yaml};

/// The API server stores no object that is this large.
const LARGEST_OBJECT: u64 = 4 << 20;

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
    let mut text = CheckedLines { text, line: Cursor::default() };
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

/// Refuses three more line breaks that kubectl knows. To the library they are text, so a comment could hide a key.
struct CheckedLines<R> {
    text: R,
    line: Cursor<String>,
}

impl<R: BufRead> Read for CheckedLines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.line.fill_buf()?.is_empty() {
            let mut line = String::new();
            self.text.read_line(&mut line)?;
            if line.contains(['\u{85}', '\u{2028}', '\u{2029}']) {
                return Err(io::Error::other(
                    "it has U+0085, U+2028 or U+2029; write an ordinary line break",
                ));
            }
            // `cat` leaves each file's byte-order mark.
            self.line = Cursor::new(line.trim_start_matches('\u{feff}').into());
        }
        self.line.read(buffer)
    }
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
}

/// Implements the methods of a `Visitor` for single values, none of which is an object.
macro_rules! find_nothing_in {
    ($($method:ident($($type:ty)?)),*) => {$(
        fn $method<E>(self $(, _: $type)?) -> Result<Found<T>, E> {
            Ok(Found::default())
        }
    )*};
}

impl<'de, T: FromObject> DeserializeSeed<'de> for Finder<'_, T> {
    type Value = Found<T>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Found<T>, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de, T: FromObject> Visitor<'de> for Finder<'_, T> {
    type Value = Found<T>;

    find_nothing_in!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Found<T>, A::Error> {
        let mut found = Found::default();
        while let Some(item) = items.next_element_seed(Self::new(self.0))? {
            found.merge(item);
        }
        Ok(found)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Found<T>, A::Error> {
        let builder = Builder::new(self.0);
        let (mut fields, mut items, mut first_line) = (BTreeMap::new(), None, None);
        while let Some(key) = builder.next_key(&mut entries)? {
            first_line.get_or_insert(builder.line());
            if key == "items" {
                items = Some(entries.next_value_seed(Self::new(self.0))?);
            } else if ["apiVersion", "kind", "metadata", MERGE_KEY].contains(&key.as_str()) || T::reads(&key)
            {
                builder.read_field(key, &mut entries, &mut fields)?;
            } else {
                entries.next_value::<IgnoredAny>()?;
            }
        }
        let Some(line) = first_line else { return Ok(Found::default()) };
        Ok(Found::of(&Part { line, content: Content::Map(fields) }, items))
    }
}
