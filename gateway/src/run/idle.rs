//! The sessions that this pod last saw fall idle, so that their next message needs no read.

use hashlink::LruCache;
use parking_lot::Mutex;

use crate::store::{Change, Session, SessionKey};

/// About a kilobyte each.
const MOST_SESSIONS: usize = 10_000;

pub struct IdleSessions(Mutex<LruCache<SessionKey, Session>>);

impl Default for IdleSessions {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(MOST_SESSIONS)))
    }
}

impl IdleSessions {
    pub fn note(&self, change: &Change) {
        let key = &change.head.key;
        match &change.session {
            Some(session) if !session.is_busy() && session.key == *key => {
                self.0.lock().insert(key.clone(), session.clone())
            }
            _ => self.take(key),
        };
    }

    /// It may have changed since.
    pub fn take(&self, key: &SessionKey) -> Option<Session> {
        self.0.lock().remove(key)
    }
}
