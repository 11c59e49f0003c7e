//! Other tools' metrics, as views over the agent's own. A profile only adds series, and changes none.
#![forbid(unsafe_code)]

mod dcgm;
mod ingero;
mod openlit;
mod traffic;

use warpwatch_model::{Now, Process, Report, Snapshot};

use self::dcgm::Dcgm;
use self::ingero::Ingero;
use self::traffic::Traffic;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    Dcgm,
    Ingero,
    Openlit,
}

/// Remembers what the chosen profiles need and a snapshot lacks: rates, edges, and totals of the whole node.
#[derive(Debug)]
pub struct Compat {
    dcgm: Option<Dcgm>,
    ingero: Option<Ingero>,
    has_openlit: bool,
    traffic: Traffic,
}

impl Compat {
    pub fn new(profiles: &[Profile]) -> Self {
        Self {
            dcgm: profiles.contains(&Profile::Dcgm).then(Dcgm::default),
            ingero: profiles.contains(&Profile::Ingero).then(Ingero::default),
            has_openlit: profiles.contains(&Profile::Openlit),
            traffic: Traffic::default(),
        }
    }

    /// To be shown every source's every report.
    pub fn observe(&mut self, now: Now, report: &Report, is_excluded: impl Fn(&Process) -> bool) {
        if self.dcgm.is_some() || self.has_openlit {
            self.traffic.observe(now, report);
        }
        self.dcgm.iter_mut().for_each(|dcgm| dcgm.observe(report));
        self.ingero.iter_mut().for_each(|ingero| ingero.observe(now, report, &is_excluded));
    }

    /// For `/metrics`.
    pub fn add_scraped(&self, snapshot: &mut Snapshot) {
        let mut added = self.dcgm.as_ref().map(|dcgm| dcgm.series(snapshot, &self.traffic)).unwrap_or_default();
        added.extend(self.ingero.iter().flat_map(|ingero| ingero.series(snapshot)));
        snapshot.resources[0].add(added);
    }

    /// For OTLP.
    pub fn add_pushed(&self, snapshot: &mut Snapshot) {
        if self.has_openlit {
            openlit::add(snapshot, &self.traffic);
        }
    }
}
