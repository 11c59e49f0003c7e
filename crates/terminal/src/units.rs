//! Numbers as people read them.

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// At most five characters.
pub fn count(number: f64) -> String {
    let (number, unit) = scaled(number, 1000.0, &["", "k", "M", "G", "T", "P", "E"]);
    format!("{number}{unit}")
}

pub fn bytes(number: f64) -> String {
    let (number, unit) = scaled(number, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"]);
    format!("{number} {unit}")
}

pub fn time(seconds: f64) -> String {
    let (number, unit) = match seconds {
        ..120.0 => scaled(seconds * 1e9, 1000.0, &["ns", "µs", "ms", "s"]),
        ..7200.0 => (digits(seconds / 60.0), "min"),
        _ => (digits(seconds / 3600.0), "h"),
    };
    format!("{number} {unit}")
}

/// With its thousands apart, for a sentence.
pub fn grouped(number: f64) -> String {
    let text = digits(number);
    let is_group_start = |at: usize| at > 0 && (text.len() - at).is_multiple_of(3) && !text.contains('.');
    text.char_indices().flat_map(|(at, digit)| is_group_start(at).then_some(',').into_iter().chain([digit])).collect()
}

fn scaled(mut number: f64, step: f64, units: &[&'static str]) -> (String, &'static str) {
    let mut at = 0;
    while number >= 999.5 && at + 1 < units.len() {
        (number, at) = (number / step, at + 1);
    }
    (digits(number), units[at])
}

fn digits(number: f64) -> String {
    if number < 9.95 { format!("{number:.1}").replace(".0", "") } else { format!("{number:.0}") }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_unit_takes_over_before_a_fourth_digit() {
        assert_eq!([0.0, 0.25, 9.96, 999.4, 999.6, 12_345.0].map(count), ["0", "0.2", "10", "999", "1k", "12k"]);
        assert_eq!([0.0, 1000.0, 1536.0, 85_899_345_920.0].map(bytes), ["0 B", "1 KiB", "1.5 KiB", "80 GiB"]);
        assert_eq!([8e-7, 0.00125, 61.0, 150.0, 86_400.0].map(time), ["800 ns", "1.2 ms", "61 s", "2.5 min", "24 h"]);
        assert_eq!([2.5, 999.0, 1000.0, 1_234_567.0].map(grouped), ["2.5", "999", "1,000", "1,234,567"]);
    }

    proptest! {
        #[test]
        fn a_count_is_short_and_within_six_percent(number in 1..u64::MAX, shift in 0..64u32) {
            let number = (number >> shift).max(1) as f64;
            let text = count(number);
            let power = "kMGTPE".find(text.chars().last().unwrap()).map_or(0, |at| at as i32 + 1);
            let read = text.trim_end_matches(char::is_alphabetic).parse::<f64>().unwrap() * 1000f64.powi(power);
            prop_assert!(text.len() <= 5 && (read / number - 1.0).abs() < 0.06, "{text} for {number}");
        }
    }
}
