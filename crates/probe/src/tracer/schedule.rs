//! When each traced process has its next window.

use std::collections::BTreeSet;
use std::time::Duration;

use warpwatch_model::Now;

/// After a process's first, its windows start when Unix time is a multiple of the period, so that all ranks of a job
/// record the same moment on every node.
pub struct Schedule {
    period: Option<Duration>,
    served: BTreeSet<u32>,
    /// How many whole periods Unix time had when it was last looked at.
    periods: u128,
}

impl Schedule {
    pub fn new(period: Option<Duration>) -> Self {
        Self { period, served: BTreeSet::new(), periods: 0 }
    }

    /// Those of `wanted` that are due now, and the time until the next period starts.
    pub fn take_due(&mut self, now: Now, wanted: BTreeSet<u32>) -> (Vec<u32>, Option<Duration>) {
        let (time, period) = (u128::from(now.unix_nanos), self.period.map(|period| period.as_nanos().max(1)));
        let periods = period.map_or(0, |period| time / period);
        if std::mem::replace(&mut self.periods, periods) != periods {
            self.served.clear();
        }
        let due = wanted.difference(&self.served).copied().collect();
        self.served = wanted;
        (due, period.map(|period| Duration::from_nanos((period - time % period) as u64)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_process_is_due_at_once_and_then_with_all_others_on_the_minute() {
        let mut schedule = Schedule::new(Some(Duration::from_secs(60)));
        let mut at = |seconds, wanted: &[u32]| {
            let (due, pause) = schedule.take_due(Now::at_seconds(seconds), wanted.iter().copied().collect());
            (due, pause.unwrap().as_secs())
        };
        assert_eq!(at(610, &[7]), (vec![7], 50));
        assert_eq!(at(620, &[7, 8]), (vec![8], 40));
        assert_eq!(at(659, &[7, 8]), (vec![], 1));
        assert_eq!(at(660, &[7, 8]), (vec![7, 8], 60));
        // The clock is set back.
        assert_eq!(at(30, &[7]), (vec![7], 30));
        assert_eq!(at(31, &[7]), (vec![], 29));
    }

    #[test]
    fn without_a_period_there_is_one_window() {
        let mut schedule = Schedule::new(None);
        assert_eq!(schedule.take_due(Now::at_seconds(1), [7].into()), (vec![7], None));
        assert_eq!(schedule.take_due(Now::at_seconds(1 << 30), [7].into()), (vec![], None));
    }
}
