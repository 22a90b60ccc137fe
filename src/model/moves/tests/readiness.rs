use std::time::Duration;

use super::*;

#[derive(Clone, Copy)]
enum State {
    Missing,
    Starting,
    Ready(i64),
    /// After that many restarts.
    Crashed(i64),
    Unstartable,
}

fn objects(name: &str, state: State) -> Vec<Value> {
    let (restarts, waiting) = match state {
        State::Ready(restarts) => (restarts, None),
        State::Crashed(restarts) => (restarts, Some("CrashLoopBackOff")),
        State::Unstartable => (0, Some("CreateContainerConfigError")),
        State::Missing | State::Starting => (0, None),
    };
    let is_ready = matches!(state, State::Ready(_));
    let top = object("Deployment", &format!("shop/{name}"), &json!({"replicas": 1}));
    let container = json!({"restartCount": restarts, "state": {"waiting": waiting.map(|reason| json!({"reason": reason}))}});
    let pod = with(
        object("Pod", &format!("shop/{name}"), &json!({})),
        &json!({
            "metadata": {"ownerReferences": [{"controller": true, "uid": top["metadata"]["uid"]}]},
            "status": {"containerStatuses": [container], "conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }}]},
        }),
    );
    let top = with(top, &json!({"status": {"readyReplicas": u8::from(is_ready)}}));
    if matches!(state, State::Missing) { vec![top] } else { vec![top, pod] }
}

/// As the kubelet restarts it, with pauses that double. It is ready for a second each time, and for good from the first
/// start after `mended_at`.
fn crashing(second: u64, mended_at: u64) -> State {
    let starts = [1, 11, 31, 71, 151, 311];
    let (restarts, start) = (0..)
        .zip(starts)
        .take_while(|&(_, start)| start <= second && start < 2 * mended_at + 10)
        .last()
        .unwrap_or((0, 1));
    if start >= mended_at || start == second { State::Ready(restarts) } else { State::Crashed(restarts) }
}

/// The second in which the wait ends, and whether it ends well. None if it outlasts ten minutes.
fn outcome(app: impl Fn(u64) -> State, db: impl Fn(u64) -> State) -> Option<(u64, bool)> {
    let (mut vigil, awaited) = (Vigil::default(), ["Deployment/app".into(), "Deployment/db".into()].into());
    (0..600).find_map(|second| {
        let contents =
            Objects::bare([objects("app", app(second)), objects("db", db(second))].concat()).contents("shop");
        match vigil.observe(Duration::from_secs(second), &contents, &awaited) {
            Readiness::Awaited(_) => None,
            ending => Some((second, ending == Readiness::Steady)),
        }
    })
}

#[test]
fn a_pod_that_keeps_crashing_or_cannot_be_made_fails_the_move_after_a_minute() {
    let ready = |_| State::Ready(0);
    assert_eq!(outcome(|second| crashing(second, 9999), ready), Some((60, false)));
    assert_eq!(outcome(|_| State::Unstartable, ready), Some((60, false)));
    assert_eq!(outcome(|_| State::Missing, ready), Some((60, false)));
    assert_eq!(outcome(ready, ready), Some((10, true)));
}

#[test]
fn a_slow_pod_is_waited_for_and_so_is_one_that_crashes_until_then() {
    let db = |second| if second < 80 { State::Starting } else { State::Ready(0) };
    assert_eq!(outcome(|second| crashing(second, 80), db), Some((161, true)));
    assert_eq!(outcome(|second| crashing(second, 9999), db), Some((161, false)));
    assert_eq!(outcome(|second| crashing(second, 9999), |_| State::Starting), None);
}
