//! Sinks: each turns a snapshot or a trace into what a backend reads.
#![forbid(unsafe_code)]

pub mod chrome;
pub mod otlp;
pub mod prometheus;
#[cfg(test)]
mod testing;
