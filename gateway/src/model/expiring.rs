//! A bounded map whose entries expire.

use std::hash::Hash;
use std::time::{Duration, Instant};

use hashlink::LruCache;
use parking_lot::Mutex;

const MAX_KEYS: usize = 10_000;
const KEPT_FOR: Duration = Duration::from_secs(10 * 60);

pub struct ExpiringMap<K, V>(Mutex<LruCache<K, (V, Instant)>>);

impl<K: Eq + Hash, V> Default for ExpiringMap<K, V> {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(MAX_KEYS)))
    }
}

impl<K: Eq + Hash, V: Clone> ExpiringMap<K, V> {
    pub fn get(&self, key: &K) -> Option<V> {
        let mut all = self.0.lock();
        let (value, at) = all.get(key)?;
        (at.elapsed() < KEPT_FOR).then(|| value.clone())
    }

    pub fn insert(&self, key: K, value: V) {
        self.0.lock().insert(key, (value, Instant::now()));
    }
}
