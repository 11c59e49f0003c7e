//! One moment on both clocks.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

/// Ages are measured on the monotonic clock, so that a jump of the wall clock expires nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Now {
    pub monotonic: Duration,
    pub unix_nanos: u64,
}

impl Now {
    pub fn read() -> Self {
        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { monotonic: ORIGIN.elapsed(), unix_nanos: wall.as_nanos() as u64 }
    }

    /// A moment when both clocks show `seconds`, for replaying samples at chosen times.
    pub fn at_seconds(seconds: u64) -> Self {
        Self { monotonic: Duration::from_secs(seconds), unix_nanos: seconds * 1_000_000_000 }
    }

    pub fn since(self, earlier: Self) -> Duration {
        self.monotonic.saturating_sub(earlier.monotonic)
    }
}
