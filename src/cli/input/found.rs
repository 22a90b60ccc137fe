//! What a file's objects come to: those that a command looks for, and those that it skips.

use crate::model::{
    text::{escaped, shortened},
    values::tree::{Content, Part},
};

/// That of a name in Kubernetes. Each finding repeats it.
const LONGEST_NAME: usize = 253;

/// What a command makes of the objects that it looks for.
pub trait FromObject: Sized + 'static {
    /// What is said of any other object.
    const WHY_SKIPPED: &'static str;
    /// Whether it needs this top-level key of an object, besides `apiVersion`, `kind` and `metadata`.
    fn reads(key: &str) -> bool;
    fn pick(kind: &str, object: &Part) -> Result<Option<Self>, String>;
}

pub struct SkippedObject {
    pub line: u64,
    /// Its kind and name.
    pub subject: String,
    pub reason: &'static str,
}

pub struct Found<T> {
    pub wanted: Vec<T>,
    pub skipped: Vec<SkippedObject>,
    /// Of both, those that have a kind.
    pub objects: usize,
    /// The API server leaves the kind out of a typed list's items, and the list's may come last. Packed, to be small.
    untyped: Vec<Vec<u8>>,
    /// Kept aside, since the parser would put its own words and line around it.
    first_error: Option<String>,
}

impl<T> Default for Found<T> {
    fn default() -> Self {
        Self { wanted: Vec::new(), skipped: Vec::new(), objects: 0, untyped: Vec::new(), first_error: None }
    }
}

/// The prefix, if the API server is to complete it.
pub fn name_of(object: &Part) -> String {
    let names = ["name", "generateName"].into_iter().filter_map(|key| object["metadata"][key].spelling());
    shortened(&names.into_iter().find(|name| !name.is_empty()).unwrap_or_default(), LONGEST_NAME).into()
}

impl<T: FromObject> Found<T> {
    /// Having `items` does not make an object a mere list, so the rest of it is read too.
    pub(super) fn of(object: &Part, items: Option<Self>) -> Self {
        let has_items = items.is_some();
        let mut found = items.unwrap_or_default();
        let Some(kind) = object["kind"].text().map(|kind| shortened(kind, LONGEST_NAME)) else {
            if !has_items || object.entries().any(|(key, _)| !["apiVersion", "metadata"].contains(&key)) {
                found.keep_untyped(object);
            }
            return found;
        };
        let kind_of_items = kind.strip_suffix("List");
        for mut item in found.take_untyped() {
            let version = object["apiVersion"].text().map(|version| shortened(version, LONGEST_NAME));
            item.set("apiVersion", Content::Text(version.unwrap_or_default().into()).into());
            found.add(kind_of_items.unwrap_or(&kind), &item, false);
        }
        found.add(&kind, object, has_items && kind_of_items.is_some());
        found
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.wanted.extend(other.wanted);
        self.skipped.extend(other.skipped);
        self.objects += other.objects;
        self.untyped.extend(other.untyped);
        self.first_error = self.first_error.take().or(other.first_error);
    }

    pub(super) fn finish(mut self) -> Result<Self, String> {
        for object in self.take_untyped() {
            self.skip("object", &object, "it has no kind");
        }
        self.first_error.take().map_or(Ok(self), Err)
    }

    #[expect(clippy::expect_used, reason = "a Vec never runs out of room")]
    fn keep_untyped(&mut self, object: &Part) {
        self.untyped.push(postcard::to_allocvec(object).expect("a part can be packed"));
    }

    #[expect(clippy::expect_used, reason = "these bytes come from `keep_untyped` alone")]
    fn take_untyped(&mut self) -> impl Iterator<Item = Part> + use<T> {
        let packed = std::mem::take(&mut self.untyped);
        packed.into_iter().map(|bytes| postcard::from_bytes(&bytes).expect("what was packed can be unpacked"))
    }

    fn add(&mut self, kind: &str, object: &Part, is_list: bool) {
        match T::pick(kind, object) {
            Ok(Some(wanted)) => self.wanted.push(wanted),
            Ok(None) if is_list => return,
            Ok(None) => self.skip(kind, object, T::WHY_SKIPPED),
            Err(cause) => drop(self.first_error.get_or_insert(cause)),
        }
        self.objects += 1;
    }

    fn skip(&mut self, kind: &str, object: &Part, reason: &'static str) {
        let subject = escaped(format!("{kind} {}", name_of(object)).trim_end());
        self.skipped.push(SkippedObject { line: object.line, subject, reason });
    }
}
