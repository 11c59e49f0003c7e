//! Parsers for the values that flags take.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use tracing::level_filters::LevelFilter;
use warpwatch_compat::Profile;
use warpwatch_model::settings::{self, boolean, choice};
use warpwatch_probe::{Api, Feature, Timing};

pub fn listen_address(text: &str) -> Result<Option<SocketAddr>, String> {
    let on = |host: Ipv4Addr, port: &str| port.parse().ok().map(|port| SocketAddr::from((host, port)));
    let address = match text.split_once(':') {
        None if boolean(text) == Ok(false) || text.eq_ignore_ascii_case("none") => return Ok(None),
        None => on(Ipv4Addr::LOCALHOST, text),
        Some(("", port)) => port.parse().ok().map(|port| (Ipv6Addr::UNSPECIFIED, port).into()),
        Some((host, port)) if host.eq_ignore_ascii_case("localhost") => on(Ipv4Addr::LOCALHOST, port),
        Some(_) => text.parse().ok(),
    };
    address
        .map(Some)
        .ok_or_else(|| format!("{text:?} is not an address such as 127.0.0.1:9464, [::]:9464 or :9464, nor off"))
}

/// `None` for auto.
pub fn switch_or_auto(text: &str) -> Result<Option<bool>, String> {
    if text.eq_ignore_ascii_case("auto") {
        return Ok(None);
    }
    boolean(text).map(Some).map_err(|_| format!("{text:?} is not one of: auto, on, off"))
}

pub fn timing(text: &str) -> Result<Timing, String> {
    // YAML turns a bare `off` into `false`.
    if boolean(text) == Ok(false) {
        return Ok(Timing::Off);
    }
    choice(text, &[("sampled", Timing::Sampled), ("all", Timing::All), ("off", Timing::Off)])
}

pub fn api(text: &str) -> Result<Api, String> {
    choice(text, &[("both", Api::Both), ("driver", Api::Driver), ("runtime", Api::Runtime)])
}

/// With eight GPUs, more would pass the limit on a metric's series.
pub fn kernel_names(text: &str) -> Result<usize, String> {
    let count = text.parse().ok().filter(|count| *count <= 100).or((boolean(text) == Ok(false)).then_some(0));
    count.ok_or_else(|| format!("{text:?} is not a number from 0 to 100"))
}

pub fn features(text: &str) -> Result<Vec<Feature>, String> {
    let known = Feature::ALL.map(|feature| (feature.name(), feature));
    words(text).map(|name| choice(&name.replace('-', "_"), &known)).collect()
}

pub fn profiles(text: &str) -> Result<Vec<Profile>, String> {
    let known = [("dcgm", Profile::Dcgm), ("ingero", Profile::Ingero), ("openlit", Profile::Openlit)];
    words(text).map(|name| choice(name.to_lowercase().trim_end_matches("-exporter"), &known)).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_name = |word: &&str| !word.is_empty() && !word.eq_ignore_ascii_case("none") && boolean(word) != Ok(false);
    text.split([',', ' ']).filter(is_name)
}

pub fn log_level(text: &str) -> Result<LevelFilter, String> {
    let (error, warn, info, debug) = (LevelFilter::ERROR, LevelFilter::WARN, LevelFilter::INFO, LevelFilter::DEBUG);
    choice(text, &[("error", error), ("warn", warn), ("warning", warn), ("info", info), ("debug", debug)])
}

pub fn time(text: &str) -> Result<Duration, String> {
    settings::duration(text, Duration::from_secs(1))
}

pub fn time_or_off(text: &str) -> Result<Option<Duration>, String> {
    if boolean(text) == Ok(false) || text.eq_ignore_ascii_case("never") {
        return Ok(None);
    }
    time(text).map(|time| (!time.is_zero()).then_some(time))
}

/// Sources report each second, and a running workload must not expire between two reports.
pub fn retention(text: &str) -> Result<Duration, String> {
    time(text).and_then(
        |time| if time < Duration::from_secs(2) { Err(format!("{text:?} is less than 2s")) } else { Ok(time) },
    )
}

/// Sources report each second, so a shorter look may see nothing.
pub fn watching_time(text: &str) -> Result<Duration, String> {
    let is_sensible = |time: &Duration| (Duration::from_secs(2)..=Duration::from_secs(3600)).contains(time);
    time(text).ok().filter(is_sensible).ok_or_else(|| "give a time from 2s to 1h, such as 10s".into())
}

pub fn trace_window(text: &str) -> Result<Duration, String> {
    time_within(text, Duration::from_millis(10)..=Duration::from_secs(60), "10ms to 1m")
}

pub fn trace_period(text: &str) -> Result<Duration, String> {
    time_within(text, Duration::from_secs(1)..=Duration::from_secs(24 * 3600), "1s to 24h")
}

pub fn tracing_time(text: &str) -> Result<Duration, String> {
    time_within(text, Duration::from_millis(10)..=Duration::from_secs(3600), "10ms to 1h")
}

fn time_within(text: &str, range: RangeInclusive<Duration>, in_words: &str) -> Result<Duration, String> {
    time(text).ok().filter(|time| range.contains(time)).ok_or_else(|| format!("{text:?} is not a time from {in_words}"))
}

/// helm writes a million as 1e+06.
pub fn trace_spans(text: &str) -> Result<u32, String> {
    let count =
        text.replace([',', '_'], "").parse::<f64>().ok().filter(|it| it.fract() == 0.0 && (1.0..=1e6).contains(it));
    count.map(|count| count as u32).ok_or_else(|| format!("{text:?} is not a number from 1 to 1000000"))
}

pub fn pod(text: &str) -> Result<String, String> {
    Some(text.trim().to_owned()).filter(|pod| !pod.is_empty()).ok_or_else(|| "give NAMESPACE/NAME".into())
}

pub fn directory(text: &str) -> Result<PathBuf, String> {
    let path = PathBuf::from(text);
    if path.is_dir() { Ok(path) } else { Err(format!("{text:?} is not a directory")) }
}

/// It goes into a field selector, where a comma or an equals sign would mean something else.
pub fn node_name(text: &str) -> Result<String, String> {
    let valid = text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-._".contains(letter));
    if valid { Ok(text.into()) } else { Err(format!("{text:?} is not a node's name")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listen_addresses_as_people_write_them() {
        for (text, expected) in [
            ("9400", "127.0.0.1:9400"),
            (":9400", "[::]:9400"),
            ("localhost:9400", "127.0.0.1:9400"),
            ("[::]:9400", "[::]:9400"),
        ] {
            assert_eq!(listen_address(text), Ok(expected.parse().ok()));
        }
        assert_eq!([listen_address("OFF"), listen_address("false")], [Ok(None), Ok(None)]);
        for text in ["127.0.0.1", "127.0.0.1:99999", "example.test:1", "on"] {
            assert!(listen_address(text).is_err(), "{text}");
        }
    }

    #[test]
    fn features_take_either_separator_and_either_dash() {
        assert_eq!(features("uprobe-multi, FIND_VMA"), Ok(vec![Feature::UprobeMulti, Feature::FindVma]));
        assert!(features("uprobes").unwrap_err().contains("uprobe_sessions"));
    }
}
