//! What a running agent knows, for people: `warpwatch top` and `warpwatch explain`.
#![forbid(unsafe_code)]

mod client;
pub mod explain;
pub mod progress;
#[cfg(test)]
mod testing;
pub mod text;
pub mod top;
pub mod units;
mod view;
mod window;

pub use client::Client;
pub use view::name_of;
