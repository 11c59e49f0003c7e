//! Makes the tables in docs/ from the code's own, and fails when the committed ones differ. `make docs` rewrites them.

use std::fs;
use std::path::Path;

use warpwatch_model::{Buckets, Group, Kind, Loss, Metric, Summary};
use warpwatch_probe::{FUNCTIONS, Function, Layer, Rank};

use crate::settings::flags::FLAGS;

fn table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let line = |cells: &[String]| {
        format!("| {} |\n", cells.iter().map(|cell| cell.replace('|', r"\|")).collect::<Vec<_>>().join(" | "))
    };
    let header: Vec<_> = header.iter().map(ToString::to_string).collect();
    [line(&header), line(&vec!["---".into(); header.len()])].into_iter().chain(rows.map(|row| line(&row))).collect()
}

fn code(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    names
        .into_iter()
        .filter(|name| !name.as_ref().is_empty())
        .map(|name| format!("`{}`", name.as_ref()))
        .collect::<Vec<_>>()
        .join(", ")
}

fn metrics(group: Group) -> String {
    let rows = Metric::ALL.iter().filter(|metric| metric.definition().group == group).map(|metric| {
        let (it, star) = (metric.definition(), if metric.follows_holder() { " \\*" } else { "" });
        let mean = if metric.summary() == Some(Summary::Mean) { ", mean" } else { "" };
        let kind = match it.kind {
            Kind::Counter | Kind::Meter => "counter",
            Kind::Histogram(_) => "histogram",
            Kind::UpDown => "updown",
            Kind::Gauge => "gauge",
        };
        let names = format!("`{}`{star}<br>`{}`", it.name, it.prometheus_name());
        vec![names, format!("{kind}{mean}"), code([it.unit]), code(it.attributes), it.description.into()]
    });
    table(&["OTLP and Prometheus name", "Kind", "Unit", "Attributes", "Meaning"], rows)
}

fn inherited(group: Group) -> String {
    let rows = Metric::ALL.iter().map(|metric| metric.definition()).filter(|it| it.group == group);
    table(
        &["Name", "Further labels", "Meaning"],
        rows.map(|it| vec![code([it.name]), code(it.attributes), it.description.into()]),
    )
}

fn buckets() -> String {
    let row = |name, layout: Buckets| {
        let powers: Vec<_> = layout.bounds().map(f64::log2).collect();
        let (first, last, factor) = (powers[0], powers[powers.len() - 1], (powers[1] - powers[0]).exp2());
        vec![code([name]), format!("2^{first} to 2^{last}, each {factor} times the last"), layout.scale().to_string()]
    };
    let rows = Metric::ALL.iter().map(|metric| metric.definition()).filter_map(|it| match it.kind {
        Kind::Histogram(layout) if it.group == Group::Calls => Some(row(it.name, layout)),
        _ => None,
    });
    table(&["Metric", "Explicit bounds", "Exponential scale"], rows)
}

fn losses() -> String {
    table(
        &["`reason`", "What one count stands for"],
        Loss::ALL.iter().map(|it| vec![code([it.describe().0]), it.describe().1.into()]),
    )
}

fn flags() -> String {
    let rows = FLAGS
        .iter()
        .map(|it| vec![format!("`--{} {}`", it.name, it.value), it.default.into(), it.help.into(), code(it.also)]);
    table(&["Flag", "Default", "Meaning", "Also read from"], rows)
}

fn functions() -> String {
    let names = |layer, keep: &dyn Fn(&Function) -> bool| {
        let name = |it: &Function| format!("`{}`{}", it.name, if it.rank == Rank::Rare { "†" } else { "" });
        Vec::from_iter(FUNCTIONS.iter().filter(|it| it.layer() == layer && keep(it)).map(name)).join(", ")
    };
    let rows =
        [("libcudart", Layer::Runtime), ("libcuda", Layer::Driver), ("NCCL", Layer::Nccl)].map(|(name, layer)| {
            let counted = |hot| names(layer, &|it| it.is_counted() && it.hot == hot);
            vec![name.into(), counted(true), counted(false), names(layer, &|it| !it.is_counted())]
        });
    table(&["Library", "Hot", "Others", "Followed and not counted"], rows.into_iter())
}

#[test]
fn the_docs_tables_match_the_code() {
    for (page, name, table) in [
        ("metrics.md", "calls", metrics(Group::Calls)),
        ("metrics.md", "devices", metrics(Group::Devices)),
        ("metrics.md", "use", metrics(Group::Use)),
        ("metrics.md", "host", metrics(Group::Host)),
        ("metrics.md", "agent", metrics(Group::Agent)),
        ("metrics.md", "losses", losses()),
        ("metrics.md", "buckets", buckets()),
        ("from-dcgm-exporter.md", "names", inherited(Group::Dcgm)),
        ("from-ingero.md", "names", inherited(Group::Ingero)),
        ("from-openlit.md", "names", inherited(Group::Openlit)),
        ("settings.md", "flags", flags()),
        ("capture.md", "functions", functions()),
    ] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs").join(page);
        let committed = fs::read_to_string(&path).unwrap();
        let marker = format!("<!-- generated: {name} -->\n");
        let (before, rest) = committed.split_once(&marker).unwrap();
        let current = format!("{before}{marker}{table}{}", &rest[rest.find("<!-- end -->").unwrap()..]);
        if std::env::var_os("UPDATE_DOCS").is_some() {
            fs::write(&path, current).unwrap();
        } else {
            assert!(current == committed, "the {name} table in docs/{page} is out of date; run `make docs`");
        }
    }
}
