//! The sessions that this pod last saw become idle, so that their next message needs no load.

use hashlink::LruCache;
use parking_lot::Mutex;

use crate::domain::{Commit, Session, SessionKey};

/// Each takes about a kilobyte.
const MAX_SESSIONS: usize = 10_000;

/// Each session comes with the time at which it was noted, on the database's clock.
pub struct IdleSessions(Mutex<LruCache<SessionKey, (Session, i64)>>);

impl Default for IdleSessions {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(MAX_SESSIONS)))
    }
}

impl IdleSessions {
    pub(super) fn note(&self, commit: &Commit, now_ms: i64) {
        let key = &commit.head.key;
        let is_usable = |it: &&Session| !it.is_busy() && !it.details.is_damaged && it.key == *key;
        let Some(mut session) = commit.session.as_ref().filter(is_usable).cloned() else {
            return self.forget(key);
        };
        // The next commit serialises the details again, which gives the same JSON.
        session.details.stored = None;
        self.0.lock().insert(key.clone(), (session, now_ms));
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }

    pub(super) fn forget(&self, key: &SessionKey) {
        self.0.lock().remove(key);
    }

    /// An outdated session costs a failed commit, so one that was noted before a break in
    /// following is not returned. A commit that is still on its way can outdate it all the same.
    pub fn take(&self, key: &SessionKey, followed_since: Option<i64>) -> Option<Session> {
        let (session, noted_at) = self.0.lock().remove(key)?;
        (followed_since? <= noted_at).then_some(session)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{CommitHead, Tenant};

    #[test]
    fn a_session_is_returned_only_if_it_was_followed_since_it_was_noted() {
        let key = SessionKey::new(Tenant::default(), "agent:main:main");
        let commit = Commit {
            head: CommitHead {
                session_row: 1,
                key: key.clone(),
                position: 1,
                at: 10,
            },
            previous_at: 0,
            facts: Vec::new(),
            entries: Vec::new(),
            approvals: Vec::new(),
            session: Some(Session::unstored(key.clone(), None)),
        };
        let sessions = IdleSessions::default();
        for (since, is_returned) in [(Some(5), true), (Some(11), false), (None, false)] {
            sessions.note(&commit, 10);
            assert_eq!(sessions.take(&key, since).is_some(), is_returned);
        }
    }
}
