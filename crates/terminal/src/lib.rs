//! What a running agent knows, for people: `warpwatch top` and `warpwatch explain`.
#![forbid(unsafe_code)]

mod client;
pub mod explain;
#[cfg(test)]
mod testing;
pub mod text;
pub mod top;
mod units;
mod view;
mod window;

pub use client::Client;
pub use view::name_of;
