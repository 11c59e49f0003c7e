//! `make bench`: what the agent costs its node and its workloads. Further arguments choose among the parts.

mod agent;
mod attach;
mod calls;
mod devices;
mod measure;
mod tracing;
mod traps;

type Part = fn(&str);

const PARTS: [(&str, Part); 6] = [
    ("calls", calls::run),
    ("traps", traps::run),
    ("agent", agent::run),
    ("attach", attach::run),
    ("devices", devices::run),
    ("tracing", tracing::run),
];

fn main() {
    let mut arguments = std::env::args().skip(1);
    let binary = arguments.next().expect("usage: bench PATH_OF_WARPWATCH [PART...]");
    let chosen = Vec::from_iter(arguments);
    let names = PARTS.map(|(name, _)| name);
    assert!(chosen.iter().all(|name| names.contains(&name.as_str())), "the parts are {names:?}");
    for (_, run) in PARTS.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|it| it == name)) {
        run(&binary);
    }
}
