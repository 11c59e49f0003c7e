//! The simulated GPU, workloads and receivers that the tests, the demo and the benchmark share.
//!
//! None of it is linked into the agent. Whatever goes wrong here is a panic that says what was missing.
#![forbid(unsafe_code)]

mod agent;
pub mod build;
mod cgroup;
mod cluster;
mod collector;
pub mod daemon;
pub mod expected;
mod gpu;
pub mod grpc;
pub mod guest;
mod http;
pub mod installed;
mod kubelet;
mod logs;
mod pki;
mod points;
mod prometheus;
mod receiver;
mod spans;
mod terminal;
mod trace;
mod wait;
mod workload;

pub use agent::{Agent, AgentBuilder};
pub use cgroup::{Cgroups, Container};
pub use cluster::ControlPlane;
pub use collector::Collector;
pub use gpu::SimulatedGpu;
pub use kubelet::PodResources;
pub use logs::LogRecord;
pub use pki::Pki;
pub use points::{Point, Points};
pub use prometheus::Prometheus;
pub use receiver::{Answer, Receiver};
pub use spans::Span;
pub use terminal::Terminal;
pub use trace::TraceCommand;
pub use wait::{eventually, eventually_eq, eventually_within};
pub use workload::Workload;
