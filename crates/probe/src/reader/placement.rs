//! Decides which GPU a process's calls went to. A process can change its environment unseen, so NVML has the last word.

use std::collections::BTreeMap;

use warpwatch_model::{Attributes, keys};

use super::visibility::Visibility;
use crate::Hints;
use crate::kernel::types::device;

const UNSET: u8 = device::DEVICE_UNSET.0 as u8;
const UNKNOWN: u8 = device::DEVICE_UNKNOWN.0 as u8;
/// For which an ordinal's first calls wait for NVML to list the process there.
const ROUNDS_OF_PATIENCE: u32 = 2;

#[derive(Default)]
pub struct Placement {
    /// The inner one is `None` if the process could not be looked at.
    visibility: Option<Option<Visibility>>,
    /// Each ordinal that it has used, with the rounds since.
    ages: BTreeMap<u8, u32>,
    /// Where NVML last listed it, which outlasts the process.
    listed: Vec<String>,
    /// The last answer, and the version of the hints that it was for.
    settled: Option<(u64, BTreeMap<u8, Attributes>)>,
}

impl Placement {
    pub fn learn(&mut self, visibility: Option<Visibility>) {
        (self.visibility, self.settled) = (Some(visibility), None);
    }

    pub fn see(&mut self, ordinal: u8) {
        self.ages.entry(ordinal).or_default();
    }

    /// For each ordinal its `hw.id`, or no attribute where that cannot be known. One that must wait is missing.
    pub fn settle(&mut self, pid: u32, hints: &Hints, may_wait: bool) -> &BTreeMap<u8, Attributes> {
        let is_current =
            |(version, found): &(u64, BTreeMap<_, _>)| *version == hints.gpus.version && found.len() == self.ages.len();
        let settled = self
            .settled
            .take()
            .filter(is_current)
            .unwrap_or_else(|| (hints.gpus.version, self.decide(pid, hints, may_wait)));
        self.ages.values_mut().for_each(|age| *age = age.saturating_add(1));
        &self.settled.insert(settled).1
    }

    /// What was last settled for an ordinal.
    pub fn of(&self, ordinal: u8) -> Option<Attributes> {
        self.settled.as_ref()?.1.get(&ordinal).cloned()
    }

    fn decide(&mut self, pid: u32, hints: &Hints, may_wait: bool) -> BTreeMap<u8, Attributes> {
        let gpus = &hints.gpus;
        if let Some(listed) = gpus.by_pid.get(&pid) {
            self.listed.clone_from(listed);
        }
        let visibility = self.visibility.as_ref().and_then(Option::as_ref);
        // Of a process that was gone too soon, only what holds for any on this node.
        let anyone = Visibility::default();
        let reachable = visibility.unwrap_or(&anyone).reachable(&gpus.devices);
        let has_no_choice = matches!(reachable[..], [Some(_)]);
        let ordinals = visibility
            .map_or_else(|| if has_no_choice { reachable } else { Vec::new() }, |it| it.ordinals(&gpus.devices));
        let was_watched = visibility.is_some_and(|it| it.was_watched);
        let guess = |ordinal: u8| {
            let at = match ordinal {
                UNSET if was_watched => 0,
                UNSET | UNKNOWN => (ordinals.len() == 1).then_some(0)?,
                chosen => chosen.into(),
            };
            Some(&ordinals.get(at).copied()??.uuid)
        };
        let is_young = |ordinal: &u8| may_wait && self.ages[ordinal] < ROUNDS_OF_PATIENCE;
        let is_confirmed = |ordinal: u8| guess(ordinal).is_some_and(|uuid| has_no_choice || self.listed.contains(uuid));
        let is_refuted = |ordinal: u8| !self.listed.is_empty() && guess(ordinal).is_some() && !is_confirmed(ordinal);
        // Then the environment is not what CUDA saw, and the other ordinals can be right only by chance.
        let is_misled = self.ages.keys().any(|&ordinal| is_refuted(ordinal) && !is_young(&ordinal));
        let chosen = self.ages.keys().filter(|&&ordinal| ordinal < UNSET).count();
        let only_one = Some(&self.listed[..])
            .filter(|_| chosen <= 1)
            .and_then(|listed| listed.first().filter(|_| listed.len() == 1));

        let decide = |&ordinal: &u8| {
            let may_yet_learn =
                !gpus.were_asked || (!gpus.devices.is_empty() && (self.visibility.is_none() || !is_confirmed(ordinal)));
            if may_yet_learn && is_young(&ordinal) {
                return None;
            }
            let uuid = guess(ordinal).filter(|_| !is_misled).or(only_one);
            Some((ordinal, Attributes::new().with_optional(keys::HW_ID, uuid.map(String::as_str))))
        };
        self.ages.keys().filter_map(decide).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::visibility::tests::node;
    use super::*;
    use crate::Gpus;

    /// For each round, each ordinal's GPU: `?` if it is unknown, and `.` while it waits.
    fn rounds(visibility: Option<Visibility>, ordinals: &[u8], listed_by_round: &[&str]) -> Vec<String> {
        let mut placement = Placement::default();
        placement.learn(visibility);
        ordinals.iter().for_each(|&ordinal| placement.see(ordinal));
        let round = |(version, listed): (u64, &&str)| {
            let listed = Vec::from_iter(listed.chars().map(|letter| format!("GPU-{letter}")));
            let by_pid = (!listed.is_empty()).then_some((7, listed)).into_iter().collect();
            let gpus = Gpus { version, were_asked: true, devices: node(), by_pid }.into();
            let found = placement.settle(7, &Hints { gpus, ..Hints::default() }, true);
            let letter = |it: &Attributes| it.text(keys::HW_ID).map_or('?', |uuid| uuid.chars().last().unwrap());
            ordinals.iter().map(|ordinal| found.get(ordinal).map_or('.', letter)).collect()
        };
        (0..).zip(listed_by_round).map(round).collect()
    }

    fn watched() -> Option<Visibility> {
        Some(Visibility { was_watched: true, ..Visibility::default() })
    }

    #[test]
    fn a_guess_waits_a_little_for_nvml_and_then_stands() {
        assert_eq!(rounds(watched(), &[UNSET, 2], &["a", "ac", ""]), ["a.", "ac", "ac"]);
        assert_eq!(rounds(watched(), &[1, 9, UNKNOWN], &["", "", ""]), ["...", "...", "b??"]);
        let alone = Visibility { minors: Some([0].into()), ..Visibility::default() };
        assert_eq!(rounds(Some(alone), &[UNSET, UNKNOWN], &[""]), ["dd"]);
    }

    #[test]
    fn nvml_overrules_an_environment_that_was_changed_after_the_start() {
        assert_eq!(rounds(watched(), &[UNSET, 0], &["c", "c", "c"])[2], "cc");
        assert_eq!(rounds(watched(), &[0, 1], &["bc", "bc", "bc"])[2], "??");
    }

    #[test]
    fn after_a_late_attach_a_threads_device_is_known_only_if_there_is_just_one() {
        for visibility in [Some(Visibility::default()), None] {
            assert_eq!(rounds(visibility.clone(), &[UNSET], &["c", "c", "c"])[2], "c");
            assert_eq!(rounds(visibility, &[UNSET], &["ac", "ac", "ac"])[2], "?");
        }
    }
}
