//! Where Redis is and how to log in. `lib/redis/target.ts` has checked all of it.

use super::tls::Tls;
use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub enum Address {
    Tcp { host: String, port: u16 },
    Unix(String),
}

impl Address {
    /// An address that this server named. No host, or `?`, stands for its own.
    pub fn neighbour(&self, host: &str, port: u16) -> Self {
        let host = match self {
            Self::Tcp { host: own, .. } if matches!(host, "" | "?") => own,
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

pub struct Access {
    pub username: Option<String>,
    pub password: Option<String>,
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
