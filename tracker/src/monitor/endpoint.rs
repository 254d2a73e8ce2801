//! The monitor's settings for the HTTP endpoint.

use std::net::SocketAddr;

use heaplens_recorder::record::own_memory;

use super::{Monitor, lifecycle};
use crate::config::variables::{Environment, HEAPLENS_HOSTS, HEAPLENS_LISTEN, HEAPLENS_TOKEN};

impl Monitor {
    /// Serves `/metrics`, `/debug/pprof/heap`, `/debug/pprof/allocs` and `/snapshot` over HTTP.
    ///
    /// `address` is `"on"` for 127.0.0.1:9473, a port on 127.0.0.1, or a host and a port. Any but a
    /// loopback address needs a [`token`](Self::token). Unless it is also given a [`dir`](Self::dir), an
    /// interval, a limit or a trigger, such a monitor writes no files.
    ///
    /// ```
    /// # use with_tracker as _;
    /// use heaplens::Monitor;
    ///
    /// Monitor::new().listen("127.0.0.1:0").token("secret").start()?;
    /// assert!(Monitor::address().unwrap().ip().is_loopback());
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn listen(mut self, address: impl AsRef<str>) -> Self {
        self.endpoint.address = Some(copy_untracked(address.as_ref()));
        self
    }

    /// What every request must carry: as a bearer token, or as the password of basic authentication.
    ///
    /// ```
    /// # use with_tracker::status_of;
    /// heaplens::Monitor::new().listen("127.0.0.1:0").token("secret").start()?;
    /// # let address = heaplens::Monitor::address().unwrap();
    /// assert_eq!(status_of(address, "Host: localhost"), 401);
    /// assert_eq!(status_of(address, "Host: localhost\r\nAuthorization: Bearer secret"), 200);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn token(mut self, token: impl AsRef<str>) -> Self {
        self.endpoint.token = Some(copy_untracked(token.as_ref()));
        self
    }

    /// Adds names by which clients may call the endpoint, besides `localhost` and its addresses.
    /// `"*"` allows any.
    ///
    /// ```
    /// # use with_tracker::status_of;
    /// heaplens::Monitor::new().listen("127.0.0.1:0").hosts(["shop.example"]).start()?;
    /// # let address = heaplens::Monitor::address().unwrap();
    /// assert_eq!(status_of(address, "Host: shop.example"), 200);
    /// assert_eq!(status_of(address, "Host: other.example"), 403);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn hosts(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        for name in names {
            let name = copy_untracked(name.as_ref());
            own_memory(|| self.endpoint.hosts.push(name));
        }
        self
    }

    /// Where the running monitor listens, if it does.
    ///
    /// ```
    /// # use with_tracker as _;
    /// use heaplens::Monitor;
    ///
    /// assert_eq!(Monitor::address(), None);
    /// Monitor::new().listen("127.0.0.1:0").start()?;
    /// assert_ne!(Monitor::address().unwrap().port(), 0);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn address() -> Option<SocketAddr> {
        lifecycle::address()
    }

    pub(super) fn apply_endpoint_variables(&mut self, environment: &mut Environment) {
        let endpoint = &mut self.endpoint;
        if let Some(address) = environment.get(&HEAPLENS_LISTEN) {
            (endpoint.address, endpoint.is_address_from_environment) = (address, true);
        }
        endpoint.token = environment.get(&HEAPLENS_TOKEN).or(endpoint.token.take());
        if let Some(hosts) = environment.get(&HEAPLENS_HOSTS) {
            endpoint.hosts = hosts;
        }
    }
}

fn copy_untracked(text: &str) -> String {
    own_memory(|| text.to_owned())
}
