//! Sorted, cheaply cloned sets of attributes.

use std::borrow::Cow;
use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

type Key = Cow<'static, str>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum AttributeValue {
    Integer(i64),
    Text(Arc<str>),
}

impl fmt::Display for AttributeValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl From<&str> for AttributeValue {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for AttributeValue {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<Arc<str>> for AttributeValue {
    fn from(text: Arc<str>) -> Self {
        Self::Text(text)
    }
}

impl From<u32> for AttributeValue {
    fn from(number: u32) -> Self {
        Self::Integer(number.into())
    }
}

impl From<i32> for AttributeValue {
    fn from(number: i32) -> Self {
        Self::Integer(number.into())
    }
}

/// Past the largest that OTLP has, it stays there.
impl From<u64> for AttributeValue {
    fn from(number: u64) -> Self {
        Self::Integer(number.try_into().unwrap_or(i64::MAX))
    }
}

type Entries = Arc<Vec<(Key, AttributeValue)>>;

/// Each key appears once, and keys are in order, so equal sets compare and hash alike.
#[derive(Clone, Debug, Default, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "Entries", into = "Entries")]
pub struct Attributes {
    entries: Entries,
    /// The sum of the entries' hashes. Every series is looked up each second, and most share a long prefix.
    digest: u64,
}

impl PartialEq for Attributes {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest && (Arc::ptr_eq(&self.entries, &other.entries) || self.entries == other.entries)
    }
}

impl Hash for Attributes {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u64(self.digest);
    }
}

impl From<Entries> for Attributes {
    fn from(entries: Entries) -> Self {
        Self { digest: entries.iter().map(digest).fold(0, u64::wrapping_add), entries }
    }
}

impl From<Attributes> for Entries {
    fn from(attributes: Attributes) -> Self {
        attributes.entries
    }
}

fn digest(entry: &(Key, AttributeValue)) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(entry)
}

impl Attributes {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn of(key: impl Into<Key>, value: impl Into<AttributeValue>) -> Self {
        Arc::new(vec![(key.into(), value.into())]).into()
    }

    /// Sets `key`, replacing any earlier value.
    #[must_use]
    pub fn with(mut self, key: impl Into<Key>, value: impl Into<AttributeValue>) -> Self {
        let entry = (key.into(), value.into());
        let position = self.position(&entry.0);
        let entries = Arc::make_mut(&mut self.entries);
        self.digest = self.digest.wrapping_add(digest(&entry));
        match position {
            Ok(index) => self.digest = self.digest.wrapping_sub(digest(&std::mem::replace(&mut entries[index], entry))),
            Err(index) => entries.insert(index, entry),
        }
        self
    }

    #[must_use]
    pub fn with_optional(self, key: impl Into<Key>, value: Option<impl Into<AttributeValue>>) -> Self {
        match value {
            Some(value) => self.with(key, value),
            None => self,
        }
    }

    /// Both sets together. `other` wins where they share a key.
    #[must_use]
    pub fn overlaid(&self, other: &Self) -> Self {
        other.entries.iter().fold(self.clone(), |all, (key, value)| all.with(key.clone(), value.clone()))
    }

    /// Only the entries whose key passes `keep`.
    #[must_use]
    pub fn filtered(&self, keep: impl Fn(&str) -> bool) -> Self {
        Arc::new(Vec::from_iter(self.entries.iter().filter(|(key, _)| keep(key)).cloned())).into()
    }

    pub fn get(&self, key: &str) -> Option<&AttributeValue> {
        self.position(key).ok().map(|index| &self.entries[index].1)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        match self.get(key)? {
            AttributeValue::Text(text) => Some(text),
            AttributeValue::Integer(_) => None,
        }
    }

    pub fn integer(&self, key: &str) -> Option<i64> {
        match self.get(key)? {
            AttributeValue::Integer(number) => Some(*number),
            AttributeValue::Text(_) => None,
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &AttributeValue)> {
        self.entries.iter().map(|(key, value)| (key.as_ref(), value))
    }

    fn position(&self, key: &str) -> Result<usize, usize> {
        self.entries.binary_search_by(|(existing, _)| existing.as_ref().cmp(key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_of_insertion_does_not_matter() {
        assert_eq!(Attributes::of("b", "2").with("a", 1), Attributes::of("a", 1).with("b", "2"));
    }

    #[test]
    fn the_overlay_wins_and_the_base_is_untouched() {
        let base = Attributes::of("a", "old").with("b", "kept");
        let both = base.overlaid(&Attributes::of("a", "new"));
        assert_eq!(both, Attributes::of("a", "new").with("b", "kept"));
        assert_eq!(base.text("a"), Some("old"));
    }
}
