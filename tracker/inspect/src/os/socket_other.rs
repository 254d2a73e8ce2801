//! Sockets where programs neither fork nor close what they did not open.

use std::net::TcpListener;
use std::time::Duration;

pub struct Socket<T>(T);

impl<T> Socket<T> {
    pub fn new(socket: T) -> Self {
        Self(socket)
    }

    pub fn get(&self) -> Option<&T> {
        Some(&self.0)
    }
}

/// Does not wait, so the caller polls.
pub fn wait_for_client(_: &Socket<TcpListener>, _: Duration) -> bool {
    true
}

pub fn close_in_children(_: Option<&Socket<TcpListener>>) {}
