//! The time that each way of watching adds to a launch.
//!
//! A shared machine's speed swings within seconds. So each short burst is paired with one on the same thread through a
//! twin of the library, which carries only an empty uprobe: no agent knows its launch function by its new name.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use libbpf_rs::{ObjectBuilder, UprobeMultiOpts};
use warpwatch_testkit::build::{self, Workshop, source};
use warpwatch_testkit::daemon::Daemon;
use warpwatch_testkit::{AgentBuilder, Workload, installed};

use crate::measure::{median, number};

const ROUNDS: u32 = 3;
const BURSTS: u32 = 60;
const LAUNCHES: u32 = 2_000;
/// For two threads, so that the second has found a CPU of its own long before the end.
const LONGER: u32 = 10;
const PROGRAM_STARTS: u32 = 10;
/// For another agent, which cannot be asked whether it is ready.
const OTHER_AGENTS_START: Duration = Duration::from_secs(10);

struct Library {
    name: &'static str,
    path: PathBuf,
    launch: &'static str,
}

impl Library {
    /// It has the same GNU hash, so the library's own tables still find it.
    fn twins_launch(&self) -> String {
        self.launch.replace("Kernel", "KernfK")
    }

    fn write_twin(&self, workshop: &Workshop) -> PathBuf {
        let (mut bytes, name) = (std::fs::read(&self.path).expect("a readable library"), format!("{}\0", self.launch));
        for at in Vec::from_iter(memchr::memmem::find_iter(&bytes, &name)) {
            bytes[at..at + self.launch.len()].copy_from_slice(self.twins_launch().as_bytes());
        }
        let path = workshop.path(self.twins_launch());
        std::fs::write(&path, bytes).expect("a writable directory");
        path
    }
}

/// A figure, and the same from the twin.
struct Burst {
    own: f64,
    floor: f64,
}

#[derive(Default)]
struct Times {
    /// For each library, nanoseconds for a launch.
    bursts: [Vec<Burst>; 2],
    /// As multiples of one alone.
    two_threads: [Vec<Burst>; 2],
    system_calls: Vec<f64>,
    program_starts: Vec<f64>,
}

/// It watches until the result is dropped.
type Start<'a> = Box<dyn Fn() -> Box<dyn Any> + 'a>;

pub fn run(binary: &str) {
    let workshop = Workshop::default();
    let caller = workshop.caller();
    let libraries = [
        Library { name: "libcudart 12", path: installed::runtimes()[0].clone(), launch: "cudaLaunchKernel" },
        Library { name: "libcuda 595", path: installed::drivers()[1].clone(), launch: "cuLaunchKernel" },
    ];
    let mut workloads = libraries.each_ref().map(|library| {
        let mut workload = Workload::start(Command::new(&caller).env("CUDA_VISIBLE_DEVICES", ""));
        workload.load(&library.path);
        workload.load(&library.write_twin(&workshop));
        workload
    });
    let mut bystander = Workload::start(&mut Command::new(&caller));
    let empty = workshop.path("empty.o");
    let mut clang = Command::new(std::env::var_os("CLANG").filter(|it| !it.is_empty()).unwrap_or("clang".into()));
    build::run(clang.args(["-target", "bpf", "-O2", "-c"]).arg(source("programs/empty.bpf.c")).arg("-o").arg(&empty));

    let _floor = empty_probes(&empty, &libraries, |library| workshop.path(library.twins_launch()));

    let ours =
        |flags: &'static str| -> Start { Box::new(move || Box::new(AgentBuilder::new(binary).flags(flags).start())) };
    let mut contenders: Vec<(&str, Start)> = vec![
        ("nothing", Box::new(|| Box::new(()))),
        ("an empty uprobe", Box::new(|| empty_probes(&empty, &libraries, |library| library.path.clone()))),
        ("warpwatch --timing off", ours("--timing off")),
        ("warpwatch", ours("")),
        ("warpwatch --kernel-names", ours("--kernel-names 10")),
        ("warpwatch --timing all", ours("--timing all")),
        ("bpftrace, one event a call", Box::new(|| event_for_each_call(&libraries))),
    ];
    let other = std::env::var("OTHER_AGENT").unwrap_or_default();
    if !other.is_empty() {
        contenders.push(("OTHER_AGENT", Box::new(move || other_agent(&other))));
    }

    let mut times = Vec::from_iter(contenders.iter().map(|_| Times::default()));
    for _ in 0..ROUNDS {
        for ((_, start), times) in contenders.iter().zip(&mut times) {
            let _watching = start();
            for burst in 0..BURSTS {
                for (at, (library, workload)) in libraries.iter().zip(&mut workloads).enumerate() {
                    let mut time = |how, count, function: &str| {
                        number(workload.ask(format!("{how} {count} {function} 1 1 1 1 1 1 1")))
                    };
                    let floor = time("time", LAUNCHES, &library.twins_launch());
                    times.bursts[at].push(Burst { floor, own: time("time", LAUNCHES, library.launch) });
                    if burst % LONGER == 0 {
                        let [floor, own] = [&library.twins_launch(), library.launch].map(|function| {
                            time("time-pair", LAUNCHES * LONGER, function) / time("time", LAUNCHES * LONGER, function)
                        });
                        times.two_threads[at].push(Burst { own, floor });
                    }
                }
                times.system_calls.push(number(bystander.ask(format!("time {LAUNCHES} getppid"))));
                times.program_starts.push(start_programs());
            }
        }
    }

    println!(
        "Nanoseconds added to a launch with no GPU behind it, as a multiple of the empty uprobe's, and with two threads"
    );
    println!(
        "launching at once as a multiple of one's; then a system call's ns and a program start's µs. Medians of {} bursts",
        ROUNDS * BURSTS
    );
    let middle = |bursts: &[Burst], figure: &dyn Fn(&Burst) -> f64| median(&Vec::from_iter(bursts.iter().map(figure)));
    let bare = times[0].bursts.each_ref().map(|bursts| middle(bursts, &|burst| burst.own));
    for ((name, _), own) in contenders.iter().zip(&times) {
        let columns = libraries.iter().enumerate().map(|(at, library)| {
            let ratio = middle(&own.bursts[at], &|it| (it.own - bare[at]) / (it.floor - bare[at]));
            // At the machine's usual speed, not at that of this contender's turn.
            let floors = Vec::from_iter(times.iter().flat_map(|all| &all.bursts[at]).map(|it| it.floor - bare[at]));
            let pairs = &own.two_threads[at];
            let (added, pair, floors_pair) =
                (ratio * median(&floors), middle(pairs, &|it| it.own), middle(pairs, &|it| it.floor));
            format!("{} {added:>5.0} {ratio:>5.2}x, two threads {pair:.2}x (floor {floors_pair:.2}x);", library.name)
        });
        let (system_call, start) = (median(&own.system_calls), median(&own.program_starts));
        println!("  {name:<28} {} no GPU {system_call:.0} ns, {start:.0} µs", Vec::from_iter(columns).join(" "));
    }
    println!("  With nothing, a launch takes {:.0} and {:.0} ns", bare[0], bare[1]);
}

/// Microseconds for each.
fn start_programs() -> f64 {
    let began = Instant::now();
    (0..PROGRAM_STARTS).for_each(|_| _ = Command::new("true").status());
    began.elapsed().as_secs_f64() * 1e6 / f64::from(PROGRAM_STARTS)
}

/// On the very instructions that the agent chooses.
fn empty_probes(object: &Path, libraries: &[Library], file: impl Fn(&Library) -> PathBuf) -> Box<dyn Any> {
    let object = ObjectBuilder::default().open_file(object).and_then(|it| it.load()).expect("Linux 6.6 and root");
    let program = object.progs_mut().next().expect("one program");
    let links = Vec::from_iter(libraries.iter().map(|library| {
        let sites = warpwatch_probe::inspect_library(&library.path).expect("a readable library");
        let site = sites.iter().find(|site| site.symbol == library.launch).expect("a launch function");
        let offset = site.file_offset + site.probe_offset.expect("an emulated instruction");
        let options = UprobeMultiOpts { offsets: vec![offset as usize], ..Default::default() };
        program.attach_uprobe_multi_with_opts(-1, file(library), "", options).expect("a uprobe")
    }));
    Box::new((links, object))
}

/// As other agents work: entry and return probes on the symbol, and an event for user space.
fn event_for_each_call(libraries: &[Library]) -> Box<dyn Any> {
    let probes = libraries.iter().map(|library| {
        let place = format!("{}:{}", library.path.display(), library.launch);
        format!(
            "uprobe:{place} {{ @start[tid] = nsecs; }} \
             uretprobe:{place} {{ printf(\"%d %d %d\\n\", tid, nsecs - @start[tid], retval); delete(@start[tid]); }}"
        )
    });
    let script = format!(
        "{} interval:ms:100 {{ if (!@ready) {{ @ready = 1; system(\"echo ready >&3\"); }} }}",
        Vec::from_iter(probes).join(" ")
    );
    let mut command = Command::new("sh");
    let daemon = Daemon::start(command.args(["-c", r#"exec bpftrace --unsafe -e "$0" 3>&1 >/dev/null"#, &script]));
    daemon.wait_for_log("ready");
    Box::new(daemon)
}

fn other_agent(command: &str) -> Box<dyn Any> {
    /// Asks it to end, so that it can clear up.
    struct Polite(Daemon);
    impl Drop for Polite {
        fn drop(&mut self) {
            self.0.terminate();
        }
    }
    let mut daemon = Daemon::start(Command::new("sh").args(["-c", &format!("exec env {command}")]));
    std::thread::sleep(OTHER_AGENTS_START);
    assert!(daemon.is_running(), "OTHER_AGENT has ended");
    Box::new(Polite(daemon))
}
