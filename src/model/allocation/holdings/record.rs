//! A `Holder` in one small allocation.
//!
//! Invariant: what is unpacked equals what was packed, byte for byte.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Holder;
use crate::model::values::{Key, Name, Namespace, Written};

#[derive(Debug, Clone)]
pub struct Record {
    pub name: Name,
    packed: Box<[u8]>,
}

#[derive(Serialize, Deserialize)]
struct Packed {
    /// Without what the fields below stand for.
    namespace: Namespace,
    /// The usual uid, in less than half the room of its text.
    uuid: Option<[u8; 16]>,
    groups_are_range: bool,
    /// None if it is what the namespace has written.
    kept: Option<Written>,
}

fn text_of(uuid: Uuid) -> Box<str> {
    Box::from(&*uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer()))
}

fn with_groups(written: &Written, groups: Option<&str>) -> Written {
    Written::from_fn(|key| if key == Key::Groups { groups } else { written.get(key) })
}

#[expect(clippy::expect_used, reason = "these types always pack, and only what was packed is unpacked")]
impl Record {
    pub fn pack(Holder { namespace, kept, .. }: &Holder) -> Self {
        let uuid = Uuid::try_parse(&namespace.uid).ok().filter(|&uuid| text_of(uuid) == namespace.uid);
        let mut packed = Packed {
            namespace: namespace.clone(),
            uuid: uuid.map(Uuid::into_bytes),
            groups_are_range: namespace.written.get(Key::Groups) == namespace.written.get(Key::Range),
            kept: Some(kept).filter(|kept| **kept != namespace.written).cloned(),
        };
        if packed.uuid.is_some() {
            packed.namespace.uid = Box::default();
        }
        if packed.groups_are_range {
            packed.namespace.written = with_groups(&namespace.written, None);
        }
        let bytes = postcard::to_allocvec(&packed).expect("a namespace packs");
        Self { name: namespace.name.clone(), packed: bytes.as_slice().into() }
    }

    pub fn unpack(&self) -> Holder {
        let Packed { mut namespace, uuid, groups_are_range, kept } =
            postcard::from_bytes(&self.packed).expect("a record unpacks");
        namespace.name = self.name.clone();
        if let Some(bytes) = uuid {
            namespace.uid = text_of(Uuid::from_bytes(bytes));
        }
        if groups_are_range {
            namespace.written = with_groups(&namespace.written, namespace.written.get(Key::Range));
        }
        let kept = kept.unwrap_or_else(|| namespace.written.clone());
        Holder { values: kept.values(), kept, namespace }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures::namespace;

    const UID: &str = "0a1b2c3d-0000-4000-8000-00000000beef";

    fn holder(uid: &str, values: [&str; 3]) -> Holder {
        Holder::new(Namespace { uid: uid.into(), ..namespace("shop", values) }, None)
    }

    #[test]
    fn every_spelling_comes_back_as_it_was() {
        for uid in [UID, &UID.to_uppercase(), &UID.replace('-', ""), "", "other"] {
            for values in
                [["5/5", "5/5", "s0:c1,c0"], ["5/5", "", ""], ["", "5/5", ""], ["x", "x", ""], [""; 3]]
            {
                assert_eq!(Record::pack(&holder(uid, values)).unpack(), holder(uid, values));
            }
        }
    }

    #[test]
    fn the_usual_namespace_takes_little_room() {
        let usual = holder(UID, ["1000050000/10000", "1000050000/10000", "s0:c104,c48"]);
        assert!(Record::pack(&usual).packed.len() <= 72);
    }
}
