//! The value of a sample or a series.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Histogram;

/// Counts stay integers, so that they stay exact. They saturate rather than wrap.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Number {
    Integer(i64),
    Real(f64),
}

impl Number {
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Integer(integer) => integer as f64,
            Self::Real(real) => real,
        }
    }

    fn combine(self, other: Self, integers: fn(i64, i64) -> i64, reals: fn(f64, f64) -> f64) -> Self {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => Self::Integer(integers(a, b)),
            (a, b) => Self::Real(reals(a.as_f64(), b.as_f64())),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(integer) => integer.fmt(f),
            Self::Real(real) => real.fmt(f),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Value {
    Number(Number),
    Histogram(Histogram),
}

impl Value {
    /// Adds a value of the same metric.
    pub fn add(&mut self, other: &Self) {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => *a = a.combine(*b, i64::saturating_add, |a, b| a + b),
            (Self::Histogram(a), Self::Histogram(b)) => a.merge(b),
            _ => debug_assert!(false, "a metric's values are all of one kind"),
        }
    }

    /// What was added after `earlier`, a value of the same series.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        match (self, earlier) {
            (Self::Number(a), Self::Number(b)) => Self::Number(a.combine(*b, i64::saturating_sub, |a, b| a - b)),
            (Self::Histogram(a), Self::Histogram(b)) => Self::Histogram(a.since(b)),
            _ => self.clone(),
        }
    }

    /// The number, or a histogram's count.
    pub fn magnitude(&self) -> f64 {
        match self {
            Self::Number(number) => number.as_f64(),
            Self::Histogram(histogram) => histogram.count() as f64,
        }
    }
}

impl From<u64> for Value {
    fn from(count: u64) -> Self {
        Self::Number(Number::Integer(count.try_into().unwrap_or(i64::MAX)))
    }
}

impl From<usize> for Value {
    fn from(count: usize) -> Self {
        (count as u64).into()
    }
}

impl From<bool> for Value {
    fn from(state: bool) -> Self {
        u64::from(state).into()
    }
}

impl From<f64> for Value {
    fn from(real: f64) -> Self {
        Self::Number(Number::Real(real))
    }
}

impl From<Histogram> for Value {
    fn from(histogram: Histogram) -> Self {
        Self::Histogram(histogram)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_count_never_falls_or_turns_negative(first: u64, second: u64) {
            let mut total = Value::from(first);
            total.add(&second.into());
            let expected = (u128::from(first) + u128::from(second)).min(i64::MAX as u128);
            prop_assert_eq!(total, Value::Number(Number::Integer(expected as i64)));
        }
    }
}
