use crate::slot::slot_of;

/// A key that starts with `stem` and has the cluster slot of `key`. Every process makes the same one.
pub fn in_same_slot(stem: &[u8], key: &[u8]) -> Vec<u8> {
    let slot = slot_of(key);
    let mut candidate = [stem, b"{", key, b"}"].concat();
    // Braces in the prefix or the id can spoil that tag. Then suffixes are tried, of which one in 16,384 fits.
    for suffix in 0u32.. {
        if slot_of(&candidate) == slot {
            break;
        }
        candidate.truncate(stem.len());
        candidate.extend((0..6).map(|digit| b'a' + (suffix >> (4 * digit) & 15) as u8));
    }
    candidate
}

#[test]
fn it_shares_the_slot_whatever_braces_the_key_has() {
    for prefix in ["sl:", "{app}:", "{}:", "a{", "}"] {
        for id in ["ada", "a}b", "}", ""] {
            let (stem, key) = (format!("{prefix}!token"), format!("{prefix}:{id}"));
            let made = in_same_slot(stem.as_bytes(), key.as_bytes());
            assert!(made.starts_with(stem.as_bytes()));
            assert_eq!(slot_of(&made), slot_of(key.as_bytes()), "{key}");
        }
    }
}
