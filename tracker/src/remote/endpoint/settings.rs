//! What the program and its environment say about the endpoint.

use std::fmt;

use heaplens_inspect::os::environment::{as_switch, unquoted};

#[derive(Clone, Default)]
pub(crate) struct Settings {
    /// `on`, a port, or a host and a port.
    pub address: Option<String>,
    /// Whether the address is.
    pub is_from_environment: bool,
    pub token: Option<String>,
    /// The names by which clients may call it, besides its addresses. `*` stands for any.
    pub hosts: Vec<String>,
}

impl Settings {
    /// Returns whether the variable is one of the endpoint's. `value` is not empty.
    pub fn apply(&mut self, name: &str, value: &str) -> bool {
        let unquoted = unquoted(value);
        match name {
            "HEAPLENS_LISTEN" => {
                self.is_from_environment = true;
                self.address = match as_switch(unquoted) {
                    Some(is_on) => is_on.then(|| "on".to_owned()),
                    None => Some(unquoted.to_owned()),
                };
            }
            "HEAPLENS_TOKEN" => self.token = Some(value.to_owned()),
            "HEAPLENS_HOSTS" => {
                self.hosts = unquoted
                    .split([',', ' '])
                    .map(str::to_owned)
                    .collect::<Vec<_>>()
            }
            _ => return false,
        }
        true
    }
}

/// Leaves the token out.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint")
            .field("address", &self.address)
            .field("hosts", &self.hosts)
            .finish_non_exhaustive()
    }
}
