//! Time that never runs backwards, so that an old cloud read cannot pass for a fresh one.

use std::{sync::LazyLock, time::Duration};

use jiff::Timestamp;
use tokio::time::Instant;

static START: LazyLock<(Timestamp, Instant)> = LazyLock::new(|| (Timestamp::now(), Instant::now()));

pub fn now() -> Timestamp {
    START.0.plus(START.1.elapsed())
}

pub async fn sleep_until(time: Timestamp) {
    tokio::time::sleep(time.elapsed_since(now())).await;
}

/// Arithmetic that saturates, because times and durations come from users and clouds.
pub trait TimeMath {
    fn plus(self, duration: Duration) -> Self;
    fn minus(self, duration: Duration) -> Self;
    fn elapsed_since(self, earlier: Self) -> Duration;
}

impl TimeMath for Timestamp {
    fn plus(self, duration: Duration) -> Self {
        self.checked_add(duration).unwrap_or(Self::MAX)
    }

    fn minus(self, duration: Duration) -> Self {
        self.checked_sub(duration).unwrap_or(Self::MIN)
    }

    fn elapsed_since(self, earlier: Self) -> Duration {
        self.duration_since(earlier).try_into().unwrap_or_default()
    }
}
