//! The ledger as a ConfigMap's contents. `docs/architecture.md` describes the format.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};

use super::{Ledger, Pending, Ticket};
use crate::model::{
    config::Config,
    text::{escaped, quoted},
    values::{Blocks, Name},
};

const FORMAT: u32 = 1;
/// An optional key. A release that does not know it drops it, which only resets a budget.
const UNCONFIRMED: &str = "unconfirmed";

/// The count of writes is kept among the cursors, under a name that no pool can have. Release 0.1.0 drops any other
/// key that it does not know, so during an upgrade each of its writes would look like a restore.
const WRITES: &str = "#writes";
/// Kept among the cursors for the same reason as `WRITES`.
const LINEAGE: &str = "#lineage";

/// A pending entry with more runs than this is stored as one that covers them all, to bound its size.
const MOST_RUNS: usize = 4;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("it has format {0}, and this release reads format {FORMAT}; run a newer nsalloc")]
    Newer(u32),
    #[error("its key {key} is damaged: {cause}")]
    Damaged { key: &'static str, cause: String },
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Encoded {
    pub data: BTreeMap<String, String>,
    pub binary_data: BTreeMap<String, ByteString>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct State {
    cursors: BTreeMap<String, u32>,
    rotated_at_millis: u64,
    epoch: Option<u64>,
    rebuilding: bool,
    pending: Vec<PendingRow>,
}

/// Ticket, namespace, suspect, and runs of block numbers. A tuple, since every write carries these.
#[derive(Serialize, Deserialize)]
struct PendingRow(u64, Name, bool, Vec<(u32, u32)>);

fn runs(blocks: &Blocks) -> Vec<(u32, u32)> {
    let mut numbers = blocks.iter();
    let runs: Vec<_> =
        std::iter::from_fn(|| numbers.next_range()).map(std::ops::RangeInclusive::into_inner).collect();
    match runs[..] {
        [(first, _), .., (_, last)] if runs.len() > MOST_RUNS => vec![(first, last)],
        _ => runs,
    }
}

fn damaged(key: &'static str, cause: impl std::fmt::Display) -> DecodeError {
    DecodeError::Damaged { key, cause: escaped(&cause.to_string()) }
}

impl Ledger {
    pub fn encode(&self) -> std::io::Result<Encoded> {
        let since_1970 = self.rotated_at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let pending = self.pending.iter();
        let mut cursors = self.cursors.clone();
        cursors.insert(WRITES.into(), self.writes);
        cursors.extend(self.lineage.map(|lineage| (LINEAGE.into(), lineage)));
        let state = State {
            cursors,
            rotated_at_millis: since_1970.as_millis().try_into().unwrap_or(u64::MAX),
            epoch: self.epoch,
            rebuilding: self.rebuilding,
            pending: pending
                .map(|(ticket, entry)| {
                    PendingRow(ticket.0, entry.name.clone(), entry.suspect, runs(&entry.blocks))
                })
                .collect(),
        };
        let data = BTreeMap::from([
            ("format".into(), FORMAT.to_string()),
            ("config.yaml".into(), self.config.text.clone()),
            ("state.json".into(), serde_json::to_string(&state)?),
        ]);
        let mut binary_data = BTreeMap::new();
        let unconfirmed = Some((UNCONFIRMED, &self.unconfirmed)).filter(|(_, blocks)| !blocks.is_empty());
        for (key, blocks) in
            [("taken", &self.taken), ("suspect", &self.suspect), ("young", &self.young), ("old", &self.old)]
                .into_iter()
                .chain(unconfirmed)
        {
            let (mut blocks, mut bytes) = (blocks.clone(), Vec::new());
            blocks.optimize();
            blocks.serialize_into(&mut bytes)?;
            binary_data.insert(key.into(), ByteString(bytes));
        }
        Ok(Encoded { data, binary_data })
    }

    /// `known` saves parsing the configuration again when its text is the same.
    pub fn decode(encoded: &Encoded, known: Option<&Arc<Config>>) -> Result<Self, DecodeError> {
        let text = |key| encoded.data.get(key).ok_or_else(|| damaged(key, "it is missing"));
        let format = text("format")?;
        match format.parse() {
            Ok(FORMAT) => {}
            Ok(newer) if newer > FORMAT => return Err(DecodeError::Newer(newer)),
            _ => return Err(damaged("format", format_args!("{} is not a format", quoted(format)))),
        }

        let config_text = text("config.yaml")?;
        let config = match known.filter(|known| known.text == *config_text) {
            Some(known) => known.clone(),
            None => Arc::new(
                Config::parse_leniently(config_text).map_err(|cause| damaged("config.yaml", cause))?.0,
            ),
        };
        let block_count = config.geometry.block_count();
        let outside = |key| damaged(key, "it names a block outside every pool");
        let bitmap = |key| {
            let bytes = encoded.binary_data.get(key).ok_or_else(|| damaged(key, "it is missing"))?;
            let blocks = Blocks::deserialize_from(&bytes.0[..]).map_err(|cause| damaged(key, cause))?;
            if blocks.max() >= Some(block_count) { Err(outside(key)) } else { Ok(blocks) }
        };

        let mut state: State =
            serde_json::from_str(text("state.json")?).map_err(|cause| damaged("state.json", cause))?;
        let mut pending = BTreeMap::new();
        for PendingRow(ticket, name, suspect, runs) in state.pending {
            let mut blocks = Blocks::new();
            for (first, last) in runs {
                if last >= block_count {
                    return Err(outside("state.json"));
                }
                blocks.insert_range(first..=last);
            }
            pending.insert(Ticket(ticket), Pending { name, blocks, suspect });
        }
        let since_1970 = Duration::from_millis(state.rotated_at_millis);
        if since_1970.as_secs() > u64::from(u32::MAX) * 10 {
            return Err(damaged("state.json", "rotatedAtMillis is not a time"));
        }

        let ledger = Self {
            taken: bitmap("taken")?,
            suspect: bitmap("suspect")?,
            unconfirmed: if encoded.binary_data.contains_key(UNCONFIRMED) {
                bitmap(UNCONFIRMED)?
            } else {
                Blocks::new()
            },
            young: bitmap("young")?,
            old: bitmap("old")?,
            rotated_at: SystemTime::UNIX_EPOCH + since_1970,
            writes: state.cursors.remove(WRITES).unwrap_or(0),
            lineage: state.cursors.remove(LINEAGE),
            cursors: state.cursors,
            pending,
            epoch: state.epoch,
            rebuilding: state.rebuilding,
            config,
        };
        let has_one_state_each =
            ledger.in_use().len() == ledger.taken.len() + ledger.young.len() + ledger.old.len();
        if !has_one_state_each || !ledger.has_taken(&(&ledger.suspect | &ledger.unconfirmed)) {
            return Err(damaged("taken", "it contradicts the other bitmaps"));
        }
        Ok(ledger)
    }
}
