//! Histograms with OpenTelemetry's base-2 exponential buckets, from which explicit ones are cut exactly.

use serde::{Deserialize, Serialize};

/// A metric's bucket layout.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Buckets {
    /// Bucket `i` holds values above `2^(i / 2^scale)`, up to and including the next such bound. The explicit bounds
    /// are powers of two, so that no bucket straddles one.
    Exponential { scale: u8, first_exponent: i32, last_exponent: i32, exponent_step: usize },
    /// Bucket `i` ends at the `i`th of these. Only for `/metrics`, as it has no exponential form.
    Listed(&'static [f64]),
}

impl Buckets {
    pub const GRID: Self = Self::new(0, 0, 32, 2);
    pub const BLOCK: Self = Self::new(0, 0, 10, 1);
    pub const BYTES: Self = Self::new(0, 2, 36, 2);
    pub const SHARED_BYTES: Self = Self::new(0, 8, 18, 2);
    pub const SECONDS: Self = Self::new(3, -20, 6, 1);
    pub const INGERO_MILLISECONDS: Self =
        Self::Listed(&[0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 25.0, 50.0, 100.0, 250.0, 500.0, 1000.0]);

    const fn new(scale: u8, first_exponent: i32, last_exponent: i32, exponent_step: usize) -> Self {
        Self::Exponential { scale, first_exponent, last_exponent, exponent_step }
    }

    pub fn scale(self) -> u8 {
        match self {
            Self::Exponential { scale, .. } => scale,
            Self::Listed(_) => 0,
        }
    }

    /// The upper bounds of the explicit buckets, without the last one's infinity.
    pub fn bounds(self) -> impl Iterator<Item = f64> {
        self.edges().into_iter().map(|(bound, _)| bound)
    }

    /// Each explicit bound, with the index of the first bucket above it.
    fn edges(self) -> Vec<(f64, i32)> {
        match self {
            Self::Exponential { scale, first_exponent, last_exponent, exponent_step } => {
                let exponents = (first_exponent..=last_exponent).step_by(exponent_step);
                exponents.map(|exponent| (2f64.powi(exponent), exponent << scale)).collect()
            }
            Self::Listed(bounds) => bounds.iter().copied().zip(1..).collect(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Histogram {
    /// Counts by bucket index, in order. `None` is the bucket of zeros.
    counts: Vec<(Option<i32>, u64)>,
    sum: f64,
}

impl Histogram {
    /// `count` values that add up to `sum`, all in one bucket.
    pub fn of(bucket: Option<i32>, count: u64, sum: f64) -> Self {
        Self { counts: vec![(bucket, count)], sum }
    }

    pub fn merge(&mut self, other: &Self) {
        for &(bucket, count) in &other.counts {
            match self.position(bucket) {
                Ok(at) => self.counts[at].1 = self.counts[at].1.saturating_add(count),
                Err(at) => self.counts.insert(at, (bucket, count)),
            }
        }
        self.sum += other.sum;
    }

    /// What was added after `earlier`.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        let grown = |&(bucket, count): &(Option<i32>, u64)| (bucket, count.saturating_sub(earlier.count_in(bucket)));
        Self {
            counts: self.counts.iter().map(grown).filter(|&(_, count)| count > 0).collect(),
            sum: (self.sum - earlier.sum).max(0.0),
        }
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().fold(0, |total, &(_, count)| total.saturating_add(count))
    }

    pub fn sum(&self) -> f64 {
        self.sum
    }

    pub fn zero_count(&self) -> u64 {
        self.count_in(None)
    }

    /// The index of the first bucket above zero, and the counts from there on with no gaps.
    pub fn exponential_counts(&self) -> (i32, Vec<u64>) {
        let mut indexes = self.counts.iter().filter_map(|&(bucket, _)| bucket);
        let Some(first) = indexes.next() else { return (0, Vec::new()) };
        let last = indexes.next_back().unwrap_or(first);
        (first, (first..=last).map(|index| self.count_in(Some(index))).collect())
    }

    /// One count for each of `layout.bounds()`, and one for what lies above them all.
    pub fn explicit_counts(&self, layout: Buckets) -> Vec<u64> {
        let edges = layout.edges();
        let mut counts = vec![0u64; edges.len() + 1];
        for &(bucket, count) in &self.counts {
            let at = bucket.map_or(0, |index| edges.partition_point(|&(_, first_above)| first_above <= index));
            counts[at] = counts[at].saturating_add(count);
        }
        counts
    }

    /// The geometric middle of each exponential bucket, from the lowest, with its count.
    pub fn middles(&self, layout: Buckets) -> impl Iterator<Item = (f64, u64)> {
        let middle = move |index: i32| ((f64::from(index) + 0.5) / f64::from(1u32 << layout.scale())).exp2();
        self.counts.iter().map(move |&(bucket, count)| (bucket.map_or(0.0, middle), count))
    }

    /// The middle of the bucket that holds the value below which this share of them lie.
    pub fn quantile(&self, layout: Buckets, share: f64) -> Option<f64> {
        let (rank, mut passed) = ((self.count() as f64 * share).ceil().max(1.0), 0.0);
        let found = self.middles(layout).find(|&(_, count)| {
            passed += count as f64;
            passed >= rank
        });
        found.map(|(middle, _)| middle)
    }

    fn count_in(&self, bucket: Option<i32>) -> u64 {
        self.position(bucket).map_or(0, |at| self.counts[at].1)
    }

    fn position(&self, bucket: Option<i32>) -> Result<usize, usize> {
        self.counts.binary_search_by_key(&bucket, |&(existing, _)| existing)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn histogram(values: &[u64]) -> Histogram {
        let mut all = Histogram::default();
        for &value in values {
            let bucket = (value > 0).then(|| 63 - (value - 1).leading_zeros() as i32);
            all.merge(&Histogram::of(bucket, 1, value as f64));
        }
        all
    }

    fn sizes() -> impl Strategy<Value = Vec<u64>> {
        let near_a_power_of_two = (0..40u32, 0..3u64).prop_map(|(shift, offset)| (1u64 << shift) + offset - 1);
        prop::collection::vec(near_a_power_of_two, 0..50)
    }

    #[test]
    fn bounds_cover_what_really_occurs() {
        assert_eq!(Buckets::BYTES.bounds().last(), Some(64.0 * 1024.0 * 1024.0 * 1024.0));
        assert!(Buckets::GRID.bounds().last().unwrap() >= 2f64.powi(31));
        assert!(Buckets::SECONDS.bounds().next().unwrap() <= 1e-6);
        assert!(Buckets::SECONDS.bounds().last().unwrap() >= 60.0);
    }

    #[test]
    fn finer_buckets_fall_on_the_right_side_of_a_bound() {
        let mut seconds = Histogram::of(Some(-1), 3, 2.7);
        seconds.merge(&Histogram::of(Some(0), 5, 5.5));
        let one_second = Buckets::SECONDS.bounds().position(|bound| bound == 1.0).unwrap();
        assert_eq!(seconds.explicit_counts(Buckets::SECONDS)[one_second..one_second + 2], [3, 5]);
    }

    #[test]
    fn listed_bounds_each_end_one_bucket() {
        let mut all = Histogram::of(Some(0), 2, 0.1);
        all.merge(&Histogram::of(Some(2), 3, 1.2));
        all.merge(&Histogram::of(Some(3), 1, 9.0));
        assert_eq!(all.explicit_counts(Buckets::Listed(&[0.1, 0.25, 0.5])), [2, 0, 3, 1]);
    }

    proptest! {
        #[test]
        fn a_quantile_is_within_half_a_bucket_of_the_true_one(mut values in sizes(), percent in 0..=100usize) {
            values.sort();
            let exact = values.get((values.len() * percent).div_ceil(100).max(1) - 1).map(|&value| value as f64);
            let found = histogram(&values).quantile(Buckets::BYTES, percent as f64 / 100.0 - 1e-12);
            prop_assert_eq!(found.is_some(), exact.is_some());
            let (found, exact) = found.zip(exact).unwrap_or_default();
            prop_assert!(found <= exact * 1.4143 && exact <= found * 1.4143, "{found} for {exact}");
        }

        #[test]
        fn explicit_counts_equal_counting_the_values(values in sizes()) {
            let counts = histogram(&values).explicit_counts(Buckets::BYTES);
            for (at, bound) in Buckets::BYTES.bounds().enumerate() {
                let expected = values.iter().filter(|&&value| value as f64 <= bound).count();
                prop_assert_eq!(counts[..=at].iter().sum::<u64>(), expected as u64);
            }
            prop_assert_eq!(counts.iter().sum::<u64>(), values.len() as u64);
        }

        #[test]
        fn exponential_counts_lose_nothing(values in sizes()) {
            let all = histogram(&values);
            prop_assert_eq!(all.exponential_counts().1.iter().sum::<u64>() + all.zero_count(), all.count());
        }

        #[test]
        fn since_undoes_merge(first in sizes(), second in sizes()) {
            let mut both = histogram(&first);
            both.merge(&histogram(&second));
            prop_assert_eq!(both.since(&histogram(&first)), histogram(&second));
        }
    }
}
