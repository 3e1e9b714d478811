//! Which of a cluster's slots a key belongs to.

pub fn slot_of(key: &[u8]) -> usize {
    redis_protocol::redis_keyslot(key).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_follow_the_cluster_specification() {
        assert_eq!(slot_of(b"123456789"), 0x31C3);
        assert_eq!(slot_of(b"a{user1}b{c}"), slot_of(b"user1"));
        assert_eq!(slot_of(b"foo{{bar}}zap"), slot_of(b"{bar"));
        assert_ne!(slot_of(b"foo{}{bar}"), slot_of(b"bar"));
    }
}
