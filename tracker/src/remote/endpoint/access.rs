//! Where the endpoint listens, and whom it answers.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use constant_time_eq::constant_time_eq;

use super::Settings;
use super::response::Response;
use crate::error::ListenError;

const DEFAULT_PORT: u16 = 9473;

pub(super) struct Access {
    pub address: SocketAddr,
    /// Capturing references interrupts every thread of the program.
    pub allows_references: bool,
    token: Option<String>,
    hosts: Vec<String>,
}

impl Access {
    pub fn new(address: &str, settings: &Settings) -> Result<Self, ListenError> {
        let mut hosts = settings.hosts.clone();
        hosts.extend(["localhost", without_port(address)].map(str::to_owned));
        hosts.retain(|host| !host.is_empty());
        let address = resolve(address.trim())?;
        let token = settings.token.as_deref().map(str::trim);
        match token {
            Some("") => return Err(ListenError::EmptyToken),
            Some(token) if !token.bytes().all(|byte| byte.is_ascii_graphic()) => {
                return Err(ListenError::InvalidToken);
            }
            None if !is_loopback(address.ip()) => return Err(ListenError::MissingToken),
            _ => {}
        }
        Ok(Self {
            address,
            allows_references: token.is_some(),
            token: token.map(str::to_owned),
            hosts,
        })
    }

    /// `headers` returns the values of all headers with the given name.
    pub fn check<'a>(&self, headers: impl Fn(&str) -> Vec<&'a str>) -> Result<(), Response> {
        let [host] = headers("host")[..] else {
            return Err(Response::text(400, "a request needs one Host header"));
        };
        if !self.allows_host(without_port(host)) {
            let why = "this Host is not allowed; add it to HEAPLENS_HOSTS or `Monitor::hosts`";
            return Err(Response::text(403, why));
        }
        // A page cannot read the answer, but could keep the program busy with captures.
        let is_foreign = |site: &&str| !matches!(*site, "none" | "same-origin");
        if !headers("origin").is_empty() || headers("sec-fetch-site").iter().any(is_foreign) {
            return Err(Response::text(403, "requests from web pages are refused"));
        }
        let Some(token) = &self.token else {
            return Ok(());
        };
        let is_token = |secret: Vec<u8>| constant_time_eq(&secret, token.as_bytes());
        match headers("authorization")[..] {
            [given] if secret(given).is_some_and(is_token) => Ok(()),
            _ => Err(Response::text(401, "the token is missing or wrong")),
        }
    }

    /// Guards against DNS rebinding: a web page can point its own name at any address, and then
    /// read what is there.
    fn allows_host(&self, host: &str) -> bool {
        let is_listed = |name: &String| {
            name == "*" || without_port(name).eq_ignore_ascii_case(host.trim_end_matches('.'))
        };
        let is_own_address = |ip| is_loopback(ip) || !is_loopback(self.address.ip());
        self.hosts.iter().any(is_listed) || host.parse().is_ok_and(is_own_address)
    }
}

fn resolve(address: &str) -> Result<SocketAddr, ListenError> {
    let local = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    let port = address.strip_prefix("localhost").unwrap_or(address);
    if address.eq_ignore_ascii_case("on") {
        Ok(local(DEFAULT_PORT))
    } else if let Ok(port) = port.strip_prefix(':').unwrap_or(address).parse() {
        Ok(local(port))
    } else {
        let mut found = address.to_socket_addrs().map_err(ListenError::Resolve)?;
        found.next().ok_or(ListenError::NoAddress)
    }
}

fn is_loopback(ip: IpAddr) -> bool {
    ip.to_canonical().is_loopback()
}

/// The port of a `Host` is not checked, since a tunnel or a container changes it.
fn without_port(host: &str) -> &str {
    let is_port = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let split = host.rsplit_once(':').filter(|(_, port)| is_port(port));
    let host = split.map_or(host, |(host, _)| host);
    let inside = host
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'));
    inside.unwrap_or(host)
}

/// A bearer token, or the password of basic authentication, which is all that pprof can send.
fn secret(authorization: &str) -> Option<Vec<u8>> {
    let (scheme, value) = authorization.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some(value.trim().into());
    }
    let pair = STANDARD_NO_PAD.decode(value.trim().trim_end_matches('='));
    let pair = pair.ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    pair.splitn(2, |&byte| byte == b':').nth(1).map(Vec::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn access(address: &str, token: Option<&str>, hosts: &[&str]) -> Option<Access> {
        let settings = Settings {
            token: token.map(str::to_owned),
            hosts: hosts.iter().map(|&host| host.to_owned()).collect(),
            ..Settings::default()
        };
        Access::new(address, &settings).ok()
    }

    #[test]
    fn only_loopback_goes_without_a_token() {
        for (text, address) in [
            ("on", "127.0.0.1:9473"),
            ("80", "127.0.0.1:80"),
            (" :80 ", "127.0.0.1:80"),
            ("localhost:80", "127.0.0.1:80"),
            ("[::1]:80", "[::1]:80"),
        ] {
            assert_eq!(
                access(text, None, &[]).unwrap().address.to_string(),
                address
            );
        }
        for text in ["0.0.0.0:80", "[::]:80", "192.0.2.1:80"] {
            assert!(access(text, Some("secret"), &[]).is_some());
            for token in [None, Some(""), Some("two words")] {
                assert!(access(text, token, &[]).is_none(), "{text} {token:?}");
            }
        }
        for text in ["", "65536", "127.0.0.1", "yes"] {
            assert!(access(text, Some("secret"), &[]).is_none(), "{text}");
        }
    }

    #[test]
    fn a_name_must_be_listed_and_an_address_must_be_possible() {
        let local = access("80", None, &[]).unwrap();
        let open = access("0.0.0.0:80", Some("secret"), &["App.example"]).unwrap();
        let any = access("0.0.0.0:80", Some("secret"), &["*"]).unwrap();
        for (host, expected) in [
            ("LOCALHOST:1", [true, true]),
            ("127.0.0.1", [true, true]),
            ("[::1]:80", [true, true]),
            ("192.0.2.1:80", [false, true]),
            ("app.example.:80", [false, true]),
            ("localhost.example", [false, false]),
            ("127.0.0.1.example:80", [false, false]),
            ("localhost:80@example", [false, false]),
            ("", [false, false]),
        ] {
            let host = without_port(host);
            assert_eq!(
                [&local, &open].map(|access| access.allows_host(host)),
                expected,
                "{host}"
            );
            assert!(any.allows_host(host));
        }
    }
}
