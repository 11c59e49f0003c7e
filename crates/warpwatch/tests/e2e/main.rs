//! The release binary with the real things around it: Kubernetes, helm, the Collector, nvcc's output and libcuda.

mod allocation;
mod chargeback;
mod chart;
mod cluster;
mod coverage;
mod doctor;
mod explain;
mod headers;
mod identity;
mod kernel_names;
mod main_job;
mod packages;
mod pods;
mod prometheus;
mod tracing;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;

use warpwatch_testkit::build::{Workshop, run, source};
use warpwatch_testkit::{AgentBuilder, installed};

fn agent() -> AgentBuilder {
    AgentBuilder::new(std::env::var_os("AGENT_BINARY").unwrap_or_else(|| env!("CARGO_BIN_EXE_warpwatch").into()))
}

/// Compiles a test program as CUDA C++, against NVIDIA's headers.
fn nvcc(workshop: &Workshop, program: &str, output: &str, options: &[&str]) -> PathBuf {
    let (output, libraries) = (workshop.path(output), installed::cuda_toolkit().join("lib"));
    let mut command = Command::new(installed::path("nvcc13/bin").join("nvcc"));
    command.args(["-ccbin", "c++", "-x", "cu", "-DNVIDIA_HEADERS", "-I"]).args([source("simulator"), source(program)]);
    command.args(options).args([OsStr::new("-Xlinker"), format!("-rpath={}", libraries.display()).as_ref()]);
    run(command.arg("-o").arg(&output));
    output
}
