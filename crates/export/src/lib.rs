//! Sinks: each turns a snapshot into what a backend reads.
#![forbid(unsafe_code)]

pub mod otlp;
pub mod prometheus;
#[cfg(test)]
mod testing;
