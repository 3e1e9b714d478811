//! Reads the `redis` option, in the shape that `lib/transport/target.ts` gives it.

use crate::transport::{Access, Address, Login, Target, Tls, Topology};
use napi::bindgen_prelude::{JsObjectValue, Object, Unknown};
use napi::{Error, Result};

pub fn target(spec: Object) -> Result<Target> {
    let topology = match spec.get::<Object>("sentinel")? {
        Some(sentinel) => Topology::Sentinel {
            primary: sentinel.get_named_property("primary")?,
            access: access(sentinel.get_named_property("access")?)?,
        },
        None if spec.get_named_property("cluster")? => Topology::Cluster,
        None => Topology::Single,
    };
    let addresses: Vec<Object> = spec.get_named_property("addresses")?;
    Ok(Target {
        topology,
        addresses: addresses.into_iter().map(address).collect::<Result<_>>()?,
        access: access(spec.get_named_property("access")?)?,
    })
}

/// Without a port, `host` is the path of a unix socket.
fn address(spec: Object) -> Result<Address> {
    let host = spec.get_named_property("host")?;
    Ok(match spec.get("port")? {
        Some(port) => Address::Tcp { host, port },
        None => Address::Unix(host),
    })
}

fn access(spec: Object) -> Result<Access> {
    let (username, password) = (spec.get("username")?, spec.get("password")?);
    Ok(Access {
        login: password.map(|password| Login { username, password }),
        asks_for_login: spec.get::<Unknown>("credentials")?.is_some(),
        was_decoded: spec.get_named_property("wasDecoded")?,
        db: spec.get_named_property("db")?,
        tls: spec.get("tls")?.map(tls).transpose()?,
    })
}

fn tls(spec: Object) -> Result<Tls> {
    let cert_and_key = spec.get("cert")?.zip(spec.get("key")?);
    let (ca, server_name) = (spec.get("ca")?, spec.get("servername")?);
    let verifies = spec.get_named_property("rejectUnauthorized")?;
    Tls::new(ca, cert_and_key, server_name, verifies).map_err(Error::from_reason)
}
