//! The HTTP endpoint. Everything here is called inside `own_memory`.

mod access;
mod connection;
mod request;
mod response;
mod server;
mod settings;

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use self::access::Access;
pub use self::request::SNAPSHOT_PATH;
pub(crate) use self::settings::Settings;
use crate::Error;
use crate::monitor::{say, spawn};

/// It serves until it is dropped.
pub(crate) struct Endpoint {
    pub address: SocketAddr,
    should_stop: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

impl Endpoint {
    /// `None` if none is asked for. What the environment asks for must not stop a service, so its
    /// failure is only told.
    pub fn start(settings: &Settings) -> Result<Option<Self>, Error> {
        let Some(address) = &settings.address else {
            return Ok(None);
        };
        match (Self::bind(address, settings), settings.is_from_environment) {
            (Ok((endpoint, is_port_chosen)), true) if !is_port_chosen => {
                say(format_args!("listening on http://{}", endpoint.address));
                Ok(Some(endpoint))
            }
            (Ok((endpoint, _)), _) => Ok(Some(endpoint)),
            (Err(cause), true) => {
                say(format_args!(
                    "HEAPLENS_LISTEN is {address:?} and is ignored: {cause}"
                ));
                Ok(None)
            }
            (Err(cause), false) => Err(Error::other(format!(
                "cannot listen on {address:?}: {cause}"
            ))),
        }
    }

    /// Also returns whether the settings chose the port.
    fn bind(address: &str, settings: &Settings) -> Result<(Self, bool), String> {
        let access = Access::new(address, settings)?;
        let is_port_chosen = access.address.port() != 0;
        let serve = || {
            let listener = TcpListener::bind(access.address)?;
            let (address, should_stop) = (listener.local_addr()?, Arc::<AtomicBool>::default());
            let (jobs, queue) = mpsc::sync_channel(server::MOST_CAPTURES);
            let stop = Arc::clone(&should_stop);
            let maker = spawn(c"heaplens-heap", None, move || {
                server::make_captures(queue, &stop)
            })?;
            let stop = Arc::clone(&should_stop);
            let talk = move || server::serve(&listener, &access, &jobs, &stop);
            let threads = vec![spawn(c"heaplens-http", None, talk)?, maker];
            std::io::Result::Ok(Self {
                address,
                should_stop,
                threads,
            })
        };
        Ok((serve().map_err(|cause| cause.to_string())?, is_port_chosen))
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.should_stop.store(true, Ordering::Release);
        let mut address = self.address;
        match address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
            _ => {}
        }
        // Only a client ends the wait in `accept`. If we cannot be one, the next will do it.
        let woken = TcpStream::connect_timeout(&address, Duration::from_secs(2));
        if woken.is_ok() || woken.is_err_and(|it| it.kind() == ErrorKind::ConnectionRefused) {
            self.threads.drain(..).for_each(|it| drop(it.join()));
        }
    }
}
