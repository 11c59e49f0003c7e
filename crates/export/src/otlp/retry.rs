//! Repeats a request that failed for a passing reason, with exponential backoff and jitter.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::transport::{Failure, Retry};

const FIRST_DELAY: Duration = Duration::from_millis(500);
const LONGEST_DELAY: Duration = Duration::from_secs(30);

/// Gives up with the last failure as soon as the next attempt could not start before `deadline`.
pub async fn until<T, F>(deadline: Instant, mut attempt: impl FnMut() -> F) -> Result<T, Failure>
where
    F: Future<Output = Result<T, Failure>>,
{
    let mut backoff = FIRST_DELAY;
    loop {
        let failure = match timeout_at(deadline, attempt()).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(failure)) => failure,
            Err(_) => Failure { reason: "it did not answer in time".into(), retry: Retry::WithBackoff },
        };
        let own = backoff.mul_f64(0.5 + fastrand::f64() / 2.0);
        let delay = match failure.retry {
            Retry::Never | Retry::NextExport => return Err(failure),
            Retry::WithBackoff => own,
            Retry::After(asked) => asked.max(own),
        };
        if delay >= deadline.saturating_duration_since(Instant::now()) {
            return Err(failure);
        }
        sleep(delay).await;
        backoff = LONGEST_DELAY.min(backoff * 2);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// When each attempt began, on a paused clock, with 10 s allowed.
    async fn attempts(retry: Retry) -> Vec<Duration> {
        let (start, mut times) = (Instant::now(), Vec::new());
        let attempt = || {
            times.push(start.elapsed());
            async move { Err::<(), _>(Failure { reason: "busy".into(), retry }) }
        };
        assert_eq!(until(start + Duration::from_secs(10), attempt).await.unwrap_err().reason, "busy");
        times
    }

    #[tokio::test(start_paused = true)]
    async fn delays_double_and_stay_within_the_deadline() {
        let times = attempts(Retry::WithBackoff).await;
        assert!((5..=6).contains(&times.len()), "{times:?}");
        for (pair, longest) in times.windows(2).zip([500, 1000, 2000, 4000, 8000]) {
            assert!((longest / 2..=longest + 1).contains(&(pair[1] - pair[0]).as_millis()), "{times:?}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn the_receivers_word_is_kept() {
        assert_eq!(attempts(Retry::Never).await.len(), 1);
        assert_eq!(attempts(Retry::After(Duration::from_secs(6))).await, [0, 6].map(Duration::from_secs));
        assert_eq!(attempts(Retry::After(Duration::MAX)).await.len(), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_receiver_runs_into_the_deadline() {
        let outcome = until::<(), _>(Instant::now() + Duration::from_secs(10), std::future::pending).await;
        assert_eq!(outcome.unwrap_err().reason, "it did not answer in time");
    }
}
