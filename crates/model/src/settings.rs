//! Reading settings as people type them, and collecting every mistake before reporting any.

use std::ffi::OsString;
use std::fmt;
use std::time::Duration;

use percent_encoding::percent_decode_str;

/// A setting's text, and the flag or variable that it came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Given {
    pub origin: String,
    pub text: String,
}

/// Every bad setting, one to a line.
#[derive(Debug, PartialEq, Eq)]
pub struct BadSettings(pub Vec<String>);

impl fmt::Display for BadSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("\n"))
    }
}

impl std::error::Error for BadSettings {}

pub struct Reader<'a> {
    environment: &'a dyn Fn(&str) -> Option<OsString>,
    /// Variables that count as set where they are not.
    assumed: Vec<Given>,
    problems: Vec<String>,
}

impl<'a> Reader<'a> {
    pub fn new(environment: &'a dyn Fn(&str) -> Option<OsString>) -> Self {
        Self { environment, assumed: Vec::new(), problems: Vec::new() }
    }

    pub fn assume(&mut self, name: &str, text: &str) {
        self.assumed.push(Given { origin: name.into(), text: text.into() });
    }

    /// The first of these variables that is set. An empty one is unset.
    pub fn variable(&mut self, names: &[&str]) -> Option<Given> {
        let set = names.iter().find_map(|&name| match (self.environment)(name)?.into_string() {
            Ok(text) if text.trim().is_empty() => None,
            Ok(text) => Some(Given { origin: name.into(), text: text.trim().into() }),
            Err(_) => {
                self.complain(name, "is not valid UTF-8");
                None
            }
        });
        set.or_else(|| self.assumed.iter().find(|given| names.contains(&given.origin.as_str())).cloned())
    }

    /// Parses a setting, or notes why it cannot be. The parser decides whether its error may quote the text.
    pub fn parse<T>(&mut self, given: Option<Given>, parser: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        let given = given?;
        parser(&given.text).map_err(|problem| self.complain(&given.origin, problem)).ok()
    }

    pub fn parse_variable<T>(&mut self, names: &[&str], parser: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        let given = self.variable(names);
        self.parse(given, parser)
    }

    pub fn complain(&mut self, origin: &str, problem: impl fmt::Display) {
        let line = format!("{origin}: {problem}");
        // One variable can serve several signals.
        if !self.problems.contains(&line) {
            self.problems.push(line);
        }
    }

    pub fn finish(self) -> Result<(), BadSettings> {
        if self.problems.is_empty() { Ok(()) } else { Err(BadSettings(self.problems)) }
    }
}

/// One of `choices`, in any case.
pub fn choice<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    found.map(|&(_, value)| value).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
        format!("{text:?} is not one of: {}", names.join(", "))
    })
}

pub fn boolean(text: &str) -> Result<bool, String> {
    let pairs = [("true", "false"), ("on", "off"), ("yes", "no"), ("1", "0")];
    choice(text, pairs.map(|(yes, no)| [(yes, true), (no, false)]).as_flattened())
}

/// A time with its unit, such as `500ms`, `30s` or `1h 30m`. A bare number counts `bare_unit`s.
pub fn duration(text: &str, bare_unit: Duration) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_secs(30 * 24 * 3600);
    let parsed = match text.parse::<u32>() {
        Ok(count) => Some(bare_unit * count),
        Err(_) => humantime::parse_duration(&text.to_ascii_lowercase()).ok(),
    };
    parsed.filter(|parsed| *parsed <= LONGEST).ok_or_else(|| {
        let unit = if bare_unit < Duration::from_secs(1) { "milliseconds" } else { "seconds" };
        format!("{text:?} is not a time of up to 30 days: give whole {unit}, or a unit as in 500ms, 30s or 5m")
    })
}

/// `key=value,key=value` with percent-encoding. Values may be secrets, so errors give only a position.
pub fn pairs(text: &str) -> Result<Vec<(String, String)>, String> {
    let entries = (1..).zip(text.split(',')).filter(|(_, entry)| !entry.trim().is_empty());
    entries
        .map(|(position, entry)| {
            let decode = |part: &str| {
                let decoded = percent_decode_str(part.trim()).decode_utf8();
                decoded.map(String::from).map_err(|_| format!("entry {position} is not percent-encoded UTF-8"))
            };
            match entry.split_once('=') {
                Some((key, value)) if !key.trim().is_empty() => Ok((decode(key)?, decode(value)?)),
                _ => Err(format!("entry {position} is not of the form key=value; write a comma in a value as %2C")),
            }
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use proptest::prelude::*;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn booleans_are_read_in_every_usual_spelling() {
        for text in ["true", "TRUE", "On", "yes", "1"] {
            assert_eq!(boolean(text), Ok(true));
        }
        for text in ["false", "False", "OFF", "No", "0"] {
            assert_eq!(boolean(text), Ok(false));
        }
        assert!(boolean("maybe").unwrap_err().contains("\"maybe\""));
    }

    #[test]
    fn durations_take_a_unit_or_a_bare_number() {
        assert_eq!(duration("1500", Duration::from_millis(1)), Ok(Duration::from_millis(1500)));
        assert_eq!(duration("90", SECOND), Ok(90 * SECOND));
        assert_eq!(duration("1m30s", SECOND), Ok(90 * SECOND));
        assert_eq!(duration("5M", SECOND), Ok(300 * SECOND));
        for text in ["-1", "soon", "99999999999999999999", "400d"] {
            assert!(duration(text, SECOND).is_err(), "{text}");
        }
    }

    #[test]
    fn an_empty_variable_is_unset_and_all_problems_are_reported() {
        let environment = |name: &str| Some(OsString::from(if name == "EMPTY" { " " } else { "x\n" }));
        let mut reader = Reader::new(&environment);
        assert_eq!(reader.variable(&["EMPTY", "B"]), Some(Given { origin: "B".into(), text: "x".into() }));
        reader.parse_variable(&["A"], boolean);
        reader.parse_variable(&["B"], boolean);
        let problems = reader.finish().unwrap_err().0;
        assert!(problems[0].starts_with("A: ") && problems[1].starts_with("B: "), "{problems:?}");
    }

    #[test]
    fn pairs_keep_padding_and_never_quote_a_secret() {
        let parsed = pairs(" authorization = Basic%20YQ== ,b=,").unwrap();
        assert_eq!(parsed, [("authorization".into(), "Basic YQ==".into()), ("b".into(), String::new())]);
        let problem = pairs("a=1,hunter2").unwrap_err();
        assert!(problem.contains("entry 2") && !problem.contains("hunter2"));
    }

    proptest! {
        #[test]
        fn encoded_pairs_come_back_whole(entries in prop::collection::vec((".+", ".*"), 0..5)) {
            let encode = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
            let encoded: Vec<_> = entries.iter().map(|(key, value)| format!("{}={}", encode(key), encode(value))).collect();
            prop_assert_eq!(pairs(&encoded.join(",")).unwrap(), entries);
        }

        #[test]
        fn any_text_is_a_bounded_duration_or_an_error(text in "[0-9a-z. -]{0,24}") {
            prop_assert!(duration(&text, SECOND).map_or(true, |parsed| parsed <= SECOND * 30 * 24 * 3600));
        }
    }
}
