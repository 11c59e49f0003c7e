//! One HTTP request to a server that a test has started.

use std::io::{Read, Write};
use std::net::TcpStream;

/// The status and the body.
pub fn get(address: &str, user_agent: &str, path: &str) -> Option<(u16, String)> {
    let (mut connection, mut response) = (TcpStream::connect(address).ok()?, String::new());
    write!(connection, "GET {path} HTTP/1.0\r\nUser-Agent: {user_agent}\r\n\r\n").ok()?;
    connection.read_to_string(&mut response).ok()?;
    let (head, body) = response.split_once("\r\n\r\n")?;
    Some((head.split(' ').nth(1)?.parse().ok()?, body.into()))
}
