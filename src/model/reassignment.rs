//! The values that a namespace gets when an administrator changes them on purpose.

use super::{
    decision::{Decision, Fill, decide},
    geometry::{Block, Geometry},
    holdings::{Holder, Holdings},
    ids::IdRange,
    namespace::Namespace,
    problem::Problem,
    text::joined,
    values::{Key, Written},
};

pub enum Target<'a> {
    NewBlock,
    Range(IdRange),
    SameAs(&'a Namespace),
}

pub struct Reassignment {
    /// The namespace with only the values that the target gives.
    pub wanted: Holder,
    pub fill: Fill,
    /// Groups outside every pool, such as an NFS export's. They have nothing to do with the block.
    kept_groups: Vec<IdRange>,
}

impl Reassignment {
    /// The rest of the values follow as they would for a new namespace that brought the target's.
    pub fn plan(
        old: &Namespace,
        target: &Target<'_>,
        holdings: &Holdings,
        geometry: &Geometry,
    ) -> Result<Self, Problem> {
        let (written, shared) = match target {
            Target::NewBlock => (Written::default(), false),
            Target::Range(range) => (Written::new(Some(range.to_string()), None, None), false),
            Target::SameAs(other) => (other.written.clone(), true),
        };
        let wanted = Holder::new(Namespace { written, shared, ..old.clone() }, None);
        let fill = match decide(&wanted, holdings, geometry) {
            Decision::Fill(fill) => fill,
            Decision::Nothing | Decision::Report(Problem::IncludesRoot(_)) => {
                Fill { known: Written::default(), pool: None }
            }
            Decision::Report(problem) => return Err(problem),
        };
        let values = old.written.values();
        let is_apart =
            |&ids: &IdRange| !shared && Some(ids) != values.range && geometry.pooled(ids).next().is_none();
        Ok(Self {
            wanted,
            fill,
            kept_groups: values.group_ranges().iter().copied().filter(is_apart).collect(),
        })
    }

    /// All three values, once the pool has given `block`.
    pub fn values(&self, block: Option<&Block>) -> Written {
        let given = &self.wanted.namespace.written;
        let values = given.or(&self.fill.additions(given, block));
        let groups = values
            .get(Key::Groups)
            .map(str::to_owned)
            .into_iter()
            .chain(self.kept_groups.iter().map(IdRange::to_string));
        Written::new(None, Some(joined(groups, ",")).filter(|groups| !groups.is_empty()), None).or(&values)
    }
}
