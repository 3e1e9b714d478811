//! Assembles the scripts of `lua/`, once for each clock, into `OUT_DIR`. It also writes `scripts.rs`,
//! the table that `src/protocol/scripts.rs` includes.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

const SCRIPTS: [&str; 8] = [
    "decide",
    "rules/zset",
    "rules/permits",
    "colocation",
    "denials",
    "notes",
    "overrides",
    "rehearsal",
];
const CLOCKS: [&str; 2] = ["time", "expiry"];

fn read(file: &str) -> String {
    fs::read_to_string(Path::new("lua").join(file))
        .unwrap_or_else(|error| panic!("lua/{file}: {error}"))
}

/// The file's code, without comments, and with each `--#include FILE` replaced by that file's.
fn include(file: &str, lines: &mut Vec<String>) {
    for line in read(file).lines().map(str::trim) {
        match line.strip_prefix("--#include ") {
            Some("clock") => assert!(lines.is_empty(), "lua/{file}: the clock comes first"),
            Some(other) => include(other, lines),
            None if line.is_empty() || line.starts_with("--") => {}
            None => lines.push(line.into()),
        }
    }
}

/// Puts the value of each `local LIKE_THIS = value` where it is used. Redis's Lua has no constants:
/// it would make each one anew on every run of the script.
fn inline_constants(lines: &[String]) -> String {
    let is_constant = |c: char| c.is_ascii_uppercase() || "_, ".contains(c);
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let (mut constants, mut text) = (HashMap::new(), String::new());
    for line in lines {
        assert!(
            !line.contains(['"', '\\']),
            "only plain 'strings' are understood: {line}"
        );
        let definition = line
            .strip_prefix("local ")
            .and_then(|it| it.split_once(" = "));
        if let Some((names, values)) = definition.filter(|it| it.0.chars().all(is_constant)) {
            let (names, values) = (names.split(", "), values.split(", "));
            assert_eq!(names.clone().count(), values.clone().count(), "{line}");
            constants.extend(names.zip(values));
            continue;
        }
        let mut in_string = false;
        for piece in line.split_inclusive(|c| !is_word(c)) {
            let (word, rest) = piece.split_at(piece.find(|c| !is_word(c)).unwrap_or(piece.len()));
            match constants.get(word).filter(|_| !in_string) {
                Some(value) if value.contains('^') => text.extend(["(", value, ")", rest]),
                Some(value) => text.extend([value, rest]),
                None => text.push_str(piece),
            }
            in_string ^= rest == "'";
        }
        text.push('\n');
    }
    text
}

fn assemble(file: &str) -> String {
    let mut lines = Vec::new();
    include(file, &mut lines);
    inline_constants(&lines)
}

fn assemble_all() {
    println!("cargo:rerun-if-changed=lua");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let clocks = CLOCKS.map(|clock| assemble(&format!("clock/{clock}.lua")));
    let mut table = String::from("[");
    for path in SCRIPTS {
        let (file, name) = (format!("{path}.lua"), path.rsplit('/').next().unwrap());
        let (body, has_clock) = (assemble(&file), read(&file).contains("--#include clock"));
        let starts = clocks
            .each_ref()
            .map(|clock| if has_clock { &clock[..] } else { "" });
        let shas = [0, 1].map(|index| {
            let source = format!("{}{body}", starts[index]);
            fs::write(out.join(format!("{name}.{}.lua", CLOCKS[index])), &source).unwrap();
            sha1_smol::Sha1::from(source).digest().to_string()
        });
        let body = lz4_flex::compress_prepend_size(body.as_bytes());
        let fields = format!("name: {name:?}, clocks: {starts:?}, body: &{body:?}, shas: {shas:?}");
        write!(table, "Script {{ {fields} }},").unwrap();
    }
    fs::write(out.join("scripts.rs"), table + "]").unwrap();
}

fn main() {
    assemble_all();
    if env::var("CARGO_CFG_TARGET_FAMILY").is_ok_and(|family| family == "wasm") {
        // Every store is its own instance, so the default 1 MB stack would be paid many times.
        println!("cargo:rustc-link-arg=-zstack-size=32768");
    } else {
        napi_build::setup();
    }
}
