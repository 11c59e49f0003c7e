//! The durations of one operation's latest calls.

use std::collections::VecDeque;

use warpwatch_model::{Buckets, Histogram};

/// As in Ingero. Whole rounds are kept, so there may be more.
const CALLS: u64 = 1000;
const FEWEST_FOR_A_MEDIAN: u64 = 10;
const ANOMALY_FACTOR: f64 = 3.0;

#[derive(Debug, Default)]
pub struct Recent {
    rounds: VecDeque<Histogram>,
    all: Histogram,
}

impl Recent {
    /// Returns how many of these calls are anomalies.
    pub fn add(&mut self, round: Histogram) -> u64 {
        self.all.merge(&round);
        let median = self.seconds(0.5).filter(|_| self.all.count() >= FEWEST_FOR_A_MEDIAN);
        let is_slow = |(seconds, _): &(f64, u64)| median.is_some_and(|median| *seconds > ANOMALY_FACTOR * median);
        let anomalies = round.middles(Buckets::SECONDS).filter(is_slow).map(|(_, count)| count).sum();
        self.rounds.extend((round.count() > 0).then_some(round));
        while let Some(oldest) = self.rounds.pop_front_if(|oldest| self.all.count() - oldest.count() >= CALLS) {
            self.all = self.all.since(&oldest);
        }
        anomalies
    }

    pub fn seconds(&self, share: f64) -> Option<f64> {
        self.all.quantile(Buckets::SECONDS, share)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of about `2^exponent` seconds each.
    fn calls(count: u64, exponent: i32) -> Histogram {
        Histogram::of(Some(exponent * 8), count, 0.0)
    }

    #[test]
    fn slow_calls_are_anomalies_until_they_are_the_rule() {
        let mut recent = Recent::default();
        assert_eq!([recent.add(calls(1, -10)), recent.add(calls(1, 0))], [0, 0]);
        assert_eq!([calls(2000, -10), calls(5, -9), calls(7, -8)].map(|round| recent.add(round)), [0, 0, 7]);
        assert_eq!(recent.add(calls(1000, -8)), 1000);
        assert_eq!(recent.add(calls(3, -8)), 0);
        assert!((recent.seconds(0.01).unwrap() * 256.0 - 1.0).abs() < 0.05);
        assert_eq!(recent.rounds.len(), 2);
    }
}
