//! The four tables, as text with a number to sort by. The screen and the plain snapshot both show these.

use std::cmp::Ordering;

use warpwatch_model::WorkloadKey;

use crate::text::without_control_characters;
use crate::units::{bytes, count, percent, time};
use crate::view::{Family, Gpu, View, Workload};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tab {
    Gpus,
    Pods,
    Processes,
    Calls,
}

/// What a row is about. It outlasts sorting and refreshing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Gpu(String),
    Workload(WorkloadKey),
    Process(WorkloadKey, u32),
    Call(WorkloadKey, String),
}

pub struct Column {
    pub title: &'static str,
    /// `None` takes what room is left.
    pub width: Option<u16>,
    pub is_number: bool,
}

pub struct Cell {
    pub text: String,
    pub number: Option<f64>,
    pub is_alarming: bool,
}

pub struct Row {
    pub subject: Subject,
    pub name: String,
    pub cells: Vec<Cell>,
}

/// A column whose history is drawn, its name there, and how its numbers read.
pub type Graph = (usize, &'static str, fn(f64) -> String);

const fn text(title: &'static str, width: u16) -> Column {
    Column { title, width: Some(width), is_number: false }
}

const fn wide(title: &'static str) -> Column {
    Column { title, width: None, is_number: false }
}

const fn number(title: &'static str, width: u16) -> Column {
    Column { title, width: Some(width), is_number: true }
}

const GPUS: &[Column] = &[
    text("GPU", 4),
    wide("MODEL"),
    number("BUSY", 5),
    number("MEMORY", 8),
    number("OF", 7),
    number("POWER", 6),
    number("TEMP", 5),
    text("STATE", 10),
];
const PODS: &[Column] = &[
    wide("POD"),
    text("GPU", 5),
    number("BUSY", 5),
    number("MEMORY", 8),
    number("LAUNCH/S", 9),
    number("COPY/S", 8),
    number("WAIT", 5),
    number("ERR/S", 6),
];
const PROCESSES: &[Column] = &[
    number("PID", 7),
    text("PROGRAM", 14),
    text("USER", 8),
    wide("POD"),
    text("GPU", 5),
    number("BUSY", 5),
    number("MEMORY", 8),
];
const CALLS: &[Column] = &[
    wide("FUNCTION"),
    wide("POD"),
    number("CALLS/S", 8),
    number("P50", 6),
    number("P99", 6),
    number("TIME", 5),
    number("ERR/S", 6),
];

impl Tab {
    pub const ALL: [Self; 4] = [Self::Gpus, Self::Pods, Self::Processes, Self::Calls];

    pub fn title(self) -> &'static str {
        ["GPUs", "Pods", "Processes", "Calls"][self as usize]
    }

    pub fn columns(self) -> &'static [Column] {
        [GPUS, PODS, PROCESSES, CALLS][self as usize]
    }

    /// The column that it is sorted by at first.
    pub fn first_order(self) -> usize {
        [0, 2, 6, 5][self as usize]
    }

    pub fn graphs(self) -> [Graph; 2] {
        match self {
            Self::Gpus => [(2, "busy", percent), (3, "memory", bytes)],
            Self::Pods => [(2, "busy", percent), (4, "launches a second", count)],
            Self::Processes => [(5, "busy", percent), (6, "memory", bytes)],
            Self::Calls => [(2, "calls a second", count), (4, "p99", time)],
        }
    }

    /// Only what belongs to `scope`.
    pub fn rows(self, view: &View, scope: Option<&Subject>) -> Vec<Row> {
        let workloads = view.workloads.iter().filter(|workload| match scope {
            Some(Subject::Gpu(uuid)) => workload.devices.contains_key(uuid),
            Some(Subject::Workload(key) | Subject::Process(key, _) | Subject::Call(key, _)) => workload.key == *key,
            None => true,
        });
        match self {
            Self::Gpus => {
                let is_shown = |gpu: &Gpu| match scope {
                    None => true,
                    Some(Subject::Gpu(uuid)) => gpu.uuid == *uuid,
                    Some(_) => workloads.clone().any(|workload| workload.devices.contains_key(&gpu.uuid)),
                };
                view.gpus.iter().enumerate().filter(|(_, gpu)| is_shown(gpu)).map(gpu_row).collect()
            }
            Self::Pods => workloads.map(|workload| pod_row(view, workload)).collect(),
            Self::Processes => workloads.flat_map(|workload| process_rows(view, workload)).collect(),
            Self::Calls => workloads.flat_map(call_rows).collect(),
        }
    }

    /// Numbers from the greatest, text from A. What is unknown comes last either way.
    pub fn sort(self, rows: &mut [Row], column: usize, is_reversed: bool) {
        let is_descending = self.columns()[column].is_number != is_reversed;
        rows.sort_by(|a, b| {
            let (a, b) = (&a.cells[column], &b.cells[column]);
            let order = match (a.number, b.number) {
                (Some(a), Some(b)) => a.total_cmp(&b),
                (Some(_), None) => return Ordering::Less,
                (None, Some(_)) => return Ordering::Greater,
                (None, None) => a.text.cmp(&b.text),
            };
            if is_descending { order.reverse() } else { order }
        });
    }
}

impl Cell {
    fn text(text: &str) -> Self {
        let text = if text.is_empty() { "-".into() } else { without_control_characters(text) };
        Self { text, number: None, is_alarming: false }
    }

    fn number(number: Option<f64>, unit: fn(f64) -> String) -> Self {
        Self { number, ..Self::text(&number.map(unit).unwrap_or_default()) }
    }

    fn errors(rate: Option<f64>) -> Self {
        Self { is_alarming: rate > Some(0.0), ..Self::number(rate, count) }
    }
}

fn gpu_row((place, gpu): (usize, &Gpu)) -> Row {
    let throttle = gpu.throttles.first().map(|(reason, _)| reason.trim_start_matches("sw_").trim_start_matches("hw_"));
    let state = throttle.filter(|_| gpu.state == "ok").unwrap_or(&gpu.state);
    let of_board = |reading: Option<f64>| reading.filter(|_| !gpu.is_slice);
    let cells = vec![
        Cell { number: Some(place as f64), ..Cell::text(&gpu.label) },
        Cell::text(&gpu.model),
        Cell::number(gpu.busy, percent),
        Cell::number(gpu.memory_used, bytes),
        Cell::number(gpu.memory_total, bytes),
        Cell::number(of_board(gpu.watts), |watts| format!("{watts:.0} W")),
        Cell::number(of_board(gpu.celsius), |celsius| format!("{celsius:.0}°C")),
        Cell { is_alarming: !["ok", "power_cap"].contains(&state), ..Cell::text(&state.replace('_', " ")) },
    ];
    Row { subject: Subject::Gpu(gpu.uuid.clone()), name: format!("GPU {}", gpu.label), cells }
}

fn pod_row(view: &View, workload: &Workload) -> Row {
    let calls = workload.calls.as_ref();
    let waiting = calls.and_then(|calls| {
        let waits = calls.in_family(Family::Synchronization);
        let is_known = waits.clone().all(|call| call.rate == 0.0 || call.time.is_some());
        // A wait that outlasts the window has yet to be timed.
        (calls.pending >= view.seconds).then_some(1.0).or(is_known.then(|| calls.share(waits)))
    });
    let cells = vec![
        Cell::text(&workload.name),
        gpu_labels(view, workload.devices.keys()),
        Cell::number(workload.busy(), percent),
        Cell::number(workload.memory, bytes),
        Cell::number(calls.map(|calls| calls.launches), count),
        Cell::number(calls.map(|calls| calls.copied_bytes), bytes),
        Cell::number(waiting, percent),
        Cell::errors(calls.map(|calls| calls.functions.iter().fold(0.0, |sum, call| sum + call.errors))),
    ];
    Row { subject: Subject::Workload(workload.key.clone()), name: without_control_characters(&workload.name), cells }
}

fn process_rows<'a>(view: &'a View, workload: &'a Workload) -> impl Iterator<Item = Row> {
    workload.processes.iter().map(move |process| Row {
        subject: Subject::Process(workload.key.clone(), process.pid),
        name: format!("process {}", process.pid),
        cells: vec![
            Cell::number(Some(process.pid.into()), |pid| pid.to_string()),
            Cell::text(process.executable.as_deref().unwrap_or_default()),
            Cell::text(process.owner.as_deref().unwrap_or_default()),
            Cell::text(&workload.name),
            gpu_labels(view, process.devices.iter()),
            Cell::number(process.busy, percent),
            Cell::number(process.memory, bytes),
        ],
    })
}

fn call_rows(workload: &Workload) -> impl Iterator<Item = Row> {
    let calls = workload.calls.iter().flat_map(|calls| calls.functions.iter().map(move |call| (calls, call)));
    calls.map(|(calls, call)| Row {
        subject: Subject::Call(workload.key.clone(), call.function.clone()),
        name: without_control_characters(&call.function),
        cells: vec![
            Cell::text(&call.function),
            Cell::text(&workload.name),
            Cell::number(Some(call.rate), count),
            Cell::number(call.median, time),
            Cell::number(call.slowest_percent, time),
            Cell::number(call.time.map(|_| calls.share([call])), percent),
            Cell::errors(Some(call.errors)),
        ],
    })
}

fn gpu_labels<'a>(view: &View, uuids: impl Iterator<Item = &'a String>) -> Cell {
    let mut labels = Vec::from_iter(uuids.filter_map(|uuid| view.gpu(uuid)).map(|gpu| gpu.label.as_str()));
    labels.sort();
    let listed = labels.join(",");
    Cell::text(&if listed.len() > 5 { format!("×{}", labels.len()) } else { listed })
}
