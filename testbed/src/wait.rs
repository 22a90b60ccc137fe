//! Waiting for a state, never for a time. On failure each `Replica` prints its log as it is dropped.

use std::{
    fmt::Debug,
    time::{Duration, Instant},
};

/// Generous, since only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(100);

/// Asks `probe` until it says `Ok`. Its `Err` is what it saw instead.
pub async fn eventually<T, Seen: Debug>(what: &str, mut probe: impl AsyncFnMut() -> Result<T, Seen>) -> T {
    let began = Instant::now();
    loop {
        match probe().await {
            Ok(found) => return found,
            Err(seen) => {
                assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}; last saw {seen:#?}");
            }
        }
        let pause = (began.elapsed() / 4).clamp(Duration::from_millis(2), Duration::from_millis(200));
        tokio::time::sleep(pause).await;
    }
}

pub async fn eventually_eq<T: Debug + PartialEq>(what: &str, expected: T, mut probe: impl AsyncFnMut() -> T) {
    eventually(&format!("{what} to be {expected:?}"), async || {
        let seen = probe().await;
        if seen == expected { Ok(()) } else { Err(seen) }
    })
    .await;
}
