//! Waits for what should happen. The limit is only there to end a test that has failed.

use std::fmt::Debug;
use std::thread::sleep;
use std::time::{Duration, Instant};

const LIMIT: Duration = Duration::from_secs(60);

#[track_caller]
pub fn eventually<T>(what: &str, attempt: impl FnMut() -> Option<T>) -> T {
    eventually_within(LIMIT.as_secs(), what, attempt)
}

/// For the emulated node, where everything is slow.
#[track_caller]
pub fn eventually_within<T>(seconds: u64, what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(start.elapsed().as_secs() < seconds, "gave up waiting for {what}");
        pause(start);
    }
}

#[track_caller]
pub fn eventually_eq<T: PartialEq + Debug>(expected: T, mut read: impl FnMut() -> T) {
    let start = Instant::now();
    while start.elapsed() < LIMIT {
        if read() == expected {
            return;
        }
        pause(start);
    }
    assert_eq!(read(), expected);
}

/// Longer as the wait goes on, so that asking does not starve what is being waited for.
fn pause(start: Instant) {
    sleep((start.elapsed() / 10).clamp(Duration::from_millis(25), Duration::from_secs(2)));
}
