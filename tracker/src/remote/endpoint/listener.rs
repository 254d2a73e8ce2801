//! The endpoint's listening socket. The program may close it, and a forked child must not keep it.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use heaplens_inspect::os::socket::{self, Descriptor};

use crate::render::notice;

pub(super) struct Listener {
    socket: Descriptor<TcpListener>,
    pub address: SocketAddr,
}

impl Listener {
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        let (address, socket) = (listener.local_addr()?, Descriptor::new(listener));
        socket::close_in_children(Some(&socket));
        Ok(Self { socket, address })
    }

    /// A daemon closes every descriptor that it inherits. `None` if the port cannot be bound again.
    pub fn reopen_if_closed(self) -> Option<Self> {
        if self.socket.get().is_some() {
            return Some(self);
        }
        let address = self.address;
        drop(self);
        let again = Self::bind(address);
        let closed = "the program closed the endpoint's socket";
        match &again {
            Ok(_) => notice(format_args!("{closed}; listening on {address} again")),
            Err(cause) => notice(format_args!(
                "{closed}; cannot listen on {address}: {cause}"
            )),
        }
        again.ok()
    }

    pub fn accept(&self, timeout: Duration) -> Option<TcpStream> {
        if !socket::wait_for_client(&self.socket, timeout) {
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
