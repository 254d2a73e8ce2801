//! The endpoint's port, which the program may close, and which its children must not keep.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use heaplens_inspect::os::socket::{self, Socket};

use crate::monitor::say;

pub(super) struct Listener {
    socket: Socket<TcpListener>,
    pub address: SocketAddr,
}

impl Listener {
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        let (address, socket) = (listener.local_addr()?, Socket::new(listener));
        socket::close_in_children(Some(&socket));
        Ok(Self { socket, address })
    }

    /// Binds again if the program has closed it, as a daemon closes all that it inherits.
    pub fn kept_open(self) -> Option<Self> {
        if self.socket.get().is_some() {
            return Some(self);
        }
        let address = self.address;
        drop(self);
        let again = Self::bind(address);
        let closed = "the program closed the endpoint's socket";
        match &again {
            Ok(_) => say(format_args!("{closed}; listening on {address} again")),
            Err(cause) => say(format_args!(
                "{closed}; cannot listen on {address}: {cause}"
            )),
        }
        again.ok()
    }

    pub fn accept(&self, patience: Duration) -> Option<TcpStream> {
        if !socket::wait_for_client(&self.socket, patience) {
            return None;
        }
        Some(self.socket.get()?.accept().ok()?.0)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        socket::close_in_children(None);
    }
}
