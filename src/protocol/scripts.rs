//! The scripts of `lua/`, as `build.rs` assembled them.

use crate::model::request::Rule;

/// A script comes in two forms, by how it learns the time: from `TIME`, or from a key's expiry.
pub struct Script {
    name: &'static str,
    clocks: [&'static str; 2],
    /// Compressed, or the scripts would be over a quarter of the wasm build.
    body: &'static [u8],
    pub shas: [&'static str; 2],
}

static SCRIPTS: &[Script] = &include!(concat!(env!("OUT_DIR"), "/scripts.rs"));

impl Script {
    pub fn source(&self, clock: usize) -> Vec<u8> {
        let body = lz4_flex::decompress_size_prepended(self.body).unwrap_or_default();
        [self.clocks[clock].as_bytes(), &body].concat()
    }
}

pub fn named(name: &[u8]) -> &'static Script {
    let found = SCRIPTS.iter().find(|script| script.name.as_bytes() == name);
    found.expect("lua/ has a script of that name")
}

pub fn of(rule: Rule) -> &'static Script {
    named(match rule {
        Rule::Zset => b"zset",
        Rule::Permits => b"permits",
        _ => b"decide",
    })
}
