//! Waits for what should happen. The limit is only there to end a test that has failed.

use std::fmt::Debug;
use std::thread::sleep;
use std::time::{Duration, Instant};

const LIMIT: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(25);

#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(start.elapsed() < LIMIT, "gave up waiting for {what}");
        sleep(PAUSE);
    }
}

#[track_caller]
pub fn eventually_eq<T: PartialEq + Debug>(expected: T, mut read: impl FnMut() -> T) {
    let start = Instant::now();
    while start.elapsed() < LIMIT {
        if read() == expected {
            return;
        }
        sleep(PAUSE);
    }
    assert_eq!(read(), expected);
}
