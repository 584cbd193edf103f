//! Waiting for a state instead of sleeping.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// Long enough for a loaded machine, and well short of the five minutes after which
/// kube-scheduler retries a pod that nothing woke.
const PATIENCE: Duration = Duration::from_secs(90);

/// What a check returns: a `bool`, or an `Option` of what it found.
pub trait Outcome {
    type Found;
    fn found(self) -> Option<Self::Found>;
}

impl Outcome for bool {
    type Found = ();
    fn found(self) -> Option<()> {
        self.then_some(())
    }
}

impl<T> Outcome for Option<T> {
    type Found = T;
    fn found(self) -> Option<T> {
        self
    }
}

/// Polls until `check` succeeds.
#[track_caller]
pub fn wait_for<O: Outcome>(what: &str, check: impl FnMut() -> O) -> O::Found {
    wait_within(PATIENCE, what, check)
}

/// Polls until `check` succeeds, for at most `limit`.
#[track_caller]
pub fn wait_within<O: Outcome>(
    limit: Duration,
    what: &str,
    mut check: impl FnMut() -> O,
) -> O::Found {
    let start = Instant::now();
    loop {
        let asked = Instant::now();
        if let Some(found) = check().found() {
            return found;
        }
        assert!(start.elapsed() < limit, "waited {limit:?} for {what}");
        // A costly check must leave the processor to what it waits for.
        sleep((asked.elapsed() * 3).clamp(Duration::from_millis(25), Duration::from_secs(1)));
    }
}

/// Fails as soon as `check` does, within `span`.
#[track_caller]
pub fn holds_for(span: Duration, what: &str, mut check: impl FnMut() -> bool) {
    let start = Instant::now();
    while start.elapsed() < span {
        assert!(check(), "after {:?}, no longer: {what}", start.elapsed());
        sleep(Duration::from_millis(200));
    }
}
