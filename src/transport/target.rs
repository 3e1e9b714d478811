//! Where Redis is and how to log in. `lib/transport/target.ts` has checked all of it.

use super::tls::Tls;
use redis::{Cmd, cmd};
use std::fmt;
use std::net::IpAddr;

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Address {
    Tcp { host: String, port: u16 },
    Unix(String),
}

impl Address {
    /// An address that this server announced. An empty host means the server's own.
    pub fn announced(&self, host: &str, port: u16) -> Self {
        let host = match self {
            Self::Tcp { host: own, .. } if host.is_empty() => own,
            _ => host.trim_matches(['[', ']']),
        };
        Self::Tcp {
            host: host.to_owned(),
            port,
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tcp { host, port } if host.contains(':') => write!(out, "[{host}]:{port}"),
            Self::Tcp { host, port } => write!(out, "{host}:{port}"),
            Self::Unix(path) => out.write_str(path),
        }
    }
}

#[derive(Clone, PartialEq)]
pub struct Login {
    pub username: Option<String>,
    pub password: String,
}

#[derive(Default)]
pub struct Access {
    pub login: Option<Login>,
    /// The login comes from the app's `credentials` function.
    pub asks_for_login: bool,
    /// Percent-decoding changed the login from what the URL says.
    pub was_decoded: bool,
    pub db: u32,
    pub tls: Option<Tls>,
}

pub enum Topology {
    Single,
    Cluster,
    Sentinel { primary: String, access: Access },
}

pub struct Target {
    pub topology: Topology,
    /// The server, some of the cluster's nodes, or the Sentinels. Never empty.
    pub addresses: Vec<Address>,
    pub access: Access,
}

impl Target {
    pub fn has_sentinels(&self) -> bool {
        matches!(self.topology, Topology::Sentinel { .. })
    }

    /// The names to accept in a certificate: usually just `host`. For an announced IP address, also
    /// the configured host names, since certificates seldom list the addresses of nodes.
    pub fn certificate_names<'a>(&'a self, at: &Address, host: &'a str) -> Vec<&'a str> {
        let is_ip = |host: &str| host.parse::<IpAddr>().is_ok();
        let mut names = Vec::new();
        if is_ip(host) && !self.addresses.contains(at) {
            names.extend(self.addresses.iter().filter_map(|given| match given {
                Address::Tcp { host, .. } if !is_ip(host) => Some(host.as_str()),
                _ => None,
            }));
        }
        names.push(host);
        names
    }
}

impl Login {
    pub fn command(&self) -> Cmd {
        cmd("AUTH").arg(&self.username).arg(&self.password).take()
    }

    /// Whether an error in reply to AUTH says only that the server asks for no password.
    /// The first wording is that of Redis and Valkey, and the second that of proxies.
    pub fn is_needless(error: &str) -> bool {
        error.contains("without any password configured") || error.contains("no password is set")
    }
}
