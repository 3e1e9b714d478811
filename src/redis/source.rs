//! The script's text, put together from the files in `script/`.

use std::collections::HashMap;
use std::sync::LazyLock;

const FILES: &str = concat!(
    include_str!("script/request.lua"),
    include_str!("script/format.lua"),
    include_str!("script/store.lua"),
    include_str!("script/shortcut-steps.lua"),
    include_str!("script/shortcut.lua"),
    "local function defineGeneralCode()\n",
    include_str!("script/general/call.lua"),
    include_str!("script/general/block.lua"),
    include_str!("script/general/state.lua"),
    include_str!("script/general/search.lua"),
    include_str!("script/general/log.lua"),
    include_str!("script/general/operations.lua"),
    include_str!("script/general/zset.lua"),
    include_str!("script/general/dispatch.lua"),
    "end\n",
    include_str!("script/main.lua"),
);

pub static SOURCE: LazyLock<String> = LazyLock::new(|| inline_constants(FILES));
pub static SHA: LazyLock<String> =
    LazyLock::new(|| sha1_smol::Sha1::from(&*SOURCE).digest().to_string());

/// Puts the value of each `local LIKE_THIS = value` where it is used, and drops comments. Redis's Lua
/// has no constants: it would allocate each one anew on every run of the script.
fn inline_constants(lua: &str) -> String {
    let is_constant = |c: char| c.is_ascii_uppercase() || "_, ".contains(c);
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let (mut constants, mut text) = (HashMap::new(), String::new());
    for line in lua.lines().map(str::trim_start) {
        let definition = line
            .strip_prefix("local ")
            .and_then(|it| it.split_once(" = "));
        match definition {
            Some((names, values)) if names.chars().all(is_constant) => {
                constants.extend(names.split(", ").zip(values.split(", ")));
            }
            _ if line.starts_with("--") => {}
            _ => {
                for piece in line.split_inclusive(|c| !is_word(c)) {
                    let (word, rest) =
                        piece.split_at(piece.find(|c| !is_word(c)).unwrap_or(piece.len()));
                    match constants.get(word) {
                        Some(value) => text.extend(["(", value, ")", rest]),
                        None => text.push_str(piece),
                    }
                }
            }
        }
        text.push('\n');
    }
    text
}

#[test]
fn constants_become_their_values() {
    let lua = "local A, B_C = 2 ^ 8, '<d'\n  -- A\nlocal a = A % AB + f(B_C) + A";
    assert_eq!(
        inline_constants(lua),
        "\n\nlocal a = (2 ^ 8) % AB + f(('<d')) + (2 ^ 8)\n"
    );
}
