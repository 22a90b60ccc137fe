//! Reads JSON or YAML as a stream of objects. One object is in memory at a time, also within a list.

use std::{
    cell::Cell,
    fmt,
    io::{BufReader, Read},
    marker::PhantomData,
};

use serde::de::{
    self, Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor,
};
use serde_json::{Map, Value};
use serde_saphyr::budget::BudgetBreach;

use crate::cli::Result;

/// The JSON parser's own limit, so both formats have the same.
const DEEPEST: usize = 128;
/// The API server stores no object that is this large.
const MOST_VALUES: usize = 400_000;
/// The YAML parser keeps up to three copies of a string, and that could be the whole document.
const MOST_YAML_TEXT: usize = 128 << 20;

/// What a command makes of the objects that it looks for.
pub trait FromObject: Sized + 'static {
    /// Whether it needs this top-level key of an object, besides `apiVersion` and `kind`.
    fn reads(key: &str) -> bool;
    fn pick(kind: &str, object: &Value) -> std::result::Result<Option<Self>, String>;
}

pub struct Found<T> {
    pub wanted: Vec<T>,
    pub objects: usize,
    /// The API server leaves the kind out of a typed list's items, and the list's may come last. As JSON, which is small.
    untyped: Vec<String>,
}

impl<T> Default for Found<T> {
    fn default() -> Self {
        Self { wanted: Vec::new(), objects: 0, untyped: Vec::new() }
    }
}

impl<T: FromObject> Found<T> {
    fn merge(&mut self, other: Self) {
        self.wanted.extend(other.wanted);
        self.objects += other.objects;
        self.untyped.extend(other.untyped);
    }

    fn add(&mut self, object: &Value) -> std::result::Result<(), String> {
        match object["kind"].as_str() {
            Some(kind) => {
                self.objects += 1;
                self.wanted.extend(T::pick(kind, object)?);
            }
            None if object["metadata"].is_object() => self.untyped.push(object.to_string()),
            None => {}
        }
        Ok(())
    }

    fn close_list(&mut self, list: &Value) -> std::result::Result<(), String> {
        let untyped = std::mem::take(&mut self.untyped);
        let Some(kind) = list["kind"].as_str().and_then(|kind| kind.strip_suffix("List")) else {
            return Ok(());
        };
        for text in untyped {
            let mut item: Value = serde_json::from_str(&text).map_err(|error| error.to_string())?;
            (item["kind"], item["apiVersion"]) = (kind.into(), list["apiVersion"].clone());
            self.add(&item)?;
        }
        Ok(())
    }
}

/// `text` is UTF-8.
pub fn read<T: FromObject>(mut text: impl Read) -> Result<Found<T>> {
    let mut start = Vec::new();
    text.by_ref().take(1024).read_to_end(&mut start)?;
    let mut text = BufReader::new(start.as_slice().chain(text));
    let mut found = Found::default();
    if is_json(&String::from_utf8_lossy(&start)) {
        for document in serde_json::Deserializer::from_reader(text).into_iter() {
            found.merge(document?);
        }
        return Ok(found);
    }
    // The size is limited already. The limits on aliases stay, since those multiply it.
    let budget = serde_saphyr::budget! {
        max_depth: DEEPEST,
        max_documents: usize::MAX,
        max_events: usize::MAX,
        max_nodes: usize::MAX,
        max_total_scalar_bytes: MOST_YAML_TEXT,
        max_reader_input_bytes: None,
    };
    let options = serde_saphyr::options! { budget: budget, strict_booleans: true, with_snippet: false };
    for document in serde_saphyr::read_with_options(&mut text, options) {
        found.merge(document.map_err(explain)?);
    }
    Ok(found)
}

/// The YAML parser's own words for these two hide the cause.
fn explain(error: serde_saphyr::Error) -> String {
    match error {
        serde_saphyr::Error::IOError { cause } => cause.to_string(),
        serde_saphyr::Error::Budget { breach: BudgetBreach::ScalarBytes { .. }, .. } => {
            format!("its keys and values pass the limit of {} MiB for YAML; use JSON", MOST_YAML_TEXT >> 20)
        }
        other => other.to_string(),
    }
}

/// JSON is YAML too, but has a far faster parser, and may come as several values with no `---`.
fn is_json(start: &str) -> bool {
    let inner = start
        .trim_start()
        .strip_prefix(['{', '['])
        .map(|rest| rest.trim_start_matches(['{', '[', ' ', '\t', '\r', '\n']));
    inner.is_some_and(|inner| !inner.starts_with(char::is_alphabetic))
}

/// Implements the methods of a `Visitor` that take a scalar.
macro_rules! visit_scalars {
    ($convert:expr) => {
        visit_scalars!($convert; visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

        fn visit_unit<E>(self) -> std::result::Result<Self::Value, E> {
            Ok(Default::default())
        }

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("any value")
        }
    };
    ($convert:expr; $($method:ident($type:ty)),*) => {$(
        fn $method<E>(self, scalar: $type) -> std::result::Result<Self::Value, E> {
            Ok($convert(scalar))
        }
    )*};
}

impl<'de, T: FromObject> Deserialize<'de> for Found<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_any(Finder(PhantomData))
    }
}

struct Finder<T>(PhantomData<T>);

impl<'de, T: FromObject> Visitor<'de> for Finder<T> {
    type Value = Found<T>;

    visit_scalars!(|_| Found::default());

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> std::result::Result<Found<T>, A::Error> {
        let mut found = Found::default();
        while let Some(item) = items.next_element()? {
            found.merge(item);
        }
        Ok(found)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> std::result::Result<Found<T>, A::Error> {
        let (mut fields, mut items, room) = (Map::new(), None::<Found<T>>, Cell::new(MOST_VALUES));
        while let Some(key) = entries.next_key::<String>()? {
            if key == "items" {
                items = Some(entries.next_value()?);
            } else if key == "apiVersion" || key == "kind" || T::reads(&key) {
                fields.insert(key, entries.next_value_seed(Bounded(&room))?);
            } else {
                entries.next_value::<IgnoredAny>()?;
            }
        }
        let (object, is_list, mut found) =
            (Value::Object(fields), items.is_some(), items.unwrap_or_default());
        let outcome = if is_list { found.close_list(&object) } else { found.add(&object) };
        outcome.map(|()| found).map_err(de::Error::custom)
    }
}

/// Builds a `Value` within the room that its object has left. Tiny values take a hundred times their text.
#[derive(Clone, Copy)]
struct Bounded<'a>(&'a Cell<usize>);

impl<'de> DeserializeSeed<'de> for Bounded<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> std::result::Result<Value, D::Error> {
        let too_many =
            || de::Error::custom(format!("an object has more than the limit of {MOST_VALUES} values"));
        self.0.set(self.0.get().checked_sub(1).ok_or_else(too_many)?);
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Bounded<'_> {
    type Value = Value;

    visit_scalars!(Value::from);

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> std::result::Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> std::result::Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            if key == "managedFields" {
                entries.next_value::<IgnoredAny>()?;
            } else {
                fields.insert(key, entries.next_value_seed(self)?);
            }
        }
        Ok(fields.into())
    }
}
