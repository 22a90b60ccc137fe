//! Reads a review's body within limits, so that no caller can take the replica's memory.
//!
//! Invariant: a review that waits holds its bytes and little else. Objects are parsed between waits, one at a time,
//! so the limit on values bounds that memory for the whole process.

use std::{sync::Arc, time::Duration};

use axum::body::{Body, HttpBody};
use futures::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::telemetry::Limit;

/// etcd stores objects of 1.5 MiB, a review has two, and JSON can be twice their size.
const LARGEST_BODY: usize = 8 << 20;
/// A tiny value takes a hundred times its bytes once it is parsed.
const MOST_VALUES: usize = 400_000;
/// Nearly every real review is smaller, and so cannot be kept out by large ones.
const FREE_OF_CHARGE: usize = 32 << 10;
/// For the bytes past that, of all reviews together.
const SHARED_BYTES: usize = 32 << 20;
/// Enough for the `uid` of the request.
const HEAD: usize = 256;
/// A caller that is still sending may not read the refusal, so the rest of its body is thrown away for this long.
const DISCARD: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("length limit exceeded: a review may have {LARGEST_BODY} bytes and {MOST_VALUES} values")]
    TooLarge,
    #[error("too many large reviews are under way")]
    Busy,
    #[error("cannot read the body: {0}")]
    Read(#[from] axum::Error),
}

impl BodyError {
    pub fn limit(&self) -> Option<Limit> {
        match self {
            Self::TooLarge => Some(Limit::ReviewSize),
            Self::Busy => Some(Limit::ReviewMemory),
            Self::Read(_) => None,
        }
    }
}

/// To be kept for as long as the review is.
#[derive(Default)]
pub struct Charge(Option<OwnedSemaphorePermit>);

pub struct BodyReader(Arc<Semaphore>);

impl BodyReader {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(SHARED_BYTES)))
    }

    /// `head` gets the first bytes, also of a body that is refused.
    pub async fn read(&self, body: Body, head: &mut Vec<u8>) -> Result<(Vec<u8>, Charge), BodyError> {
        let announced = body.size_hint().lower();
        let mut chunks = body.into_data_stream();
        let (mut bytes, mut charge, mut values) = (Vec::new(), Charge::default(), 0);
        let refusal = loop {
            let Some(chunk) = chunks.next().await.transpose()? else { return Ok((bytes, charge)) };
            head.extend(chunk.iter().take(HEAD - head.len()));
            if announced > LARGEST_BODY as u64 && head.len() == HEAD {
                break BodyError::TooLarge;
            }
            // Too many, if anything: these may be within strings.
            values += chunk.iter().filter(|byte| matches!(byte, b',' | b'{' | b'[')).count();
            let length = bytes.len() + chunk.len();
            if length > LARGEST_BODY || values > MOST_VALUES {
                break BodyError::TooLarge;
            }
            // By what has arrived and not by what is announced, so that a slow caller holds little.
            if length > FREE_OF_CHARGE {
                let size = u32::try_from(chunk.len()).unwrap_or(u32::MAX);
                let Ok(permit) = self.0.clone().try_acquire_many_owned(size) else { break BodyError::Busy };
                match &mut charge.0 {
                    Some(earlier) => earlier.merge(permit),
                    None => charge.0 = Some(permit),
                }
            }
            bytes.extend_from_slice(&chunk);
        };
        tokio::spawn(tokio::time::timeout(
            DISCARD,
            chunks.take_while(|chunk| std::future::ready(chunk.is_ok())).count(),
        ));
        Err(refusal)
    }
}
