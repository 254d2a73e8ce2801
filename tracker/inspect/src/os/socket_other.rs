//! Sockets and files where programs neither fork nor close what they did not open.

use std::net::TcpListener;
use std::time::Duration;

pub struct Descriptor<T>(T);

impl<T> Descriptor<T> {
    pub fn new(inner: T) -> Self {
        Self(inner)
    }

    pub fn get(&self) -> Option<&T> {
        Some(&self.0)
    }
}

/// Does not wait, so the caller polls.
pub fn wait_for_client(_: &Descriptor<TcpListener>, _: Duration) -> bool {
    true
}

pub fn close_in_children(_: Option<&Descriptor<TcpListener>>) {}
