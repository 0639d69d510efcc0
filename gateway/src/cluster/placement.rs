//! Which pod a session's next run goes to.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::domain::SessionKey;

/// Rendezvous hashing: a pod that joins or leaves moves only its own share of the sessions.
pub fn choose_pod<'a>(key: &SessionKey, pods: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let seed = key.stable_hash();
    pods.max_by_key(|pod| xxh3_64_with_seed(pod.as_bytes(), seed))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::Tenant;

    #[test]
    fn a_new_pod_takes_its_share_and_nothing_else_moves() {
        let moved = (0..4000).filter(|index| {
            let key = SessionKey::new(Tenant::default(), &format!("agent:main:{index}"));
            let before = choose_pod(&key, ["a", "b", "c"].into_iter());
            let after = choose_pod(&key, ["d", "c", "b", "a"].into_iter());
            assert!(after == before || after == Some("d"));
            after != before
        });
        assert!((900..1100).contains(&moved.count()));
    }
}
