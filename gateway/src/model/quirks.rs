//! What a model's refusals have taught this pod. A provider's error can quote the request, so any
//! user can word one: a lesson holds only for the tenant or session that drew it, and only for a while.

use std::hash::Hash;
use std::time::{Duration, Instant};

use hashlink::LruCache;
use parking_lot::Mutex;

const MAX_KEYS: usize = 10_000;
const KEPT_FOR: Duration = Duration::from_secs(10 * 60);

pub struct Learned<K, V>(Mutex<LruCache<K, (V, Instant)>>);

impl<K: Eq + Hash, V> Default for Learned<K, V> {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(MAX_KEYS)))
    }
}

impl<K: Eq + Hash, V: Clone> Learned<K, V> {
    pub fn of(&self, key: &K) -> Option<V> {
        let mut all = self.0.lock();
        let (value, at) = all.get(key)?;
        (at.elapsed() < KEPT_FOR).then(|| value.clone())
    }

    pub fn learn(&self, key: K, value: V) {
        self.0.lock().insert(key, (value, Instant::now()));
    }
}
