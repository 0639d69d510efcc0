//! Finding a tenant's sessions.

use std::time::{Duration, Instant};

use claw_config::Agent;

use super::Service;
use crate::domain::{Caller, Error, Permission, Result, Session, SessionKey};
use crate::store::{self, Due};
use crate::transcript::terms::Wanted;

/// A search first indexes what is new in its tenant, but does not wait out a backlog.
const MAX_INDEXING_TIME: Duration = Duration::from_millis(300);

pub type SessionFilter = store::SessionFilter;
pub type Hit = store::Hit;

#[derive(Default)]
pub struct SearchResults {
    pub hits: Vec<Hit>,
    pub has_more: bool,
    /// Some messages were not searched, because they are not indexed yet.
    pub is_indexing: bool,
}

impl Service {
    pub async fn session(&self, caller: &Caller, key: &SessionKey) -> Result<Option<Session>> {
        caller.require_for(Permission::Read, key)?;
        Ok(self.store.session(key).await?)
    }

    pub async fn existing_session(&self, caller: &Caller, key: &SessionKey) -> Result<Session> {
        let session = self.session(caller, key).await?;
        session.ok_or(Error::SessionNotFound)
    }

    /// One page, most recently changed first, and how many sessions match in all.
    pub async fn list(
        &self,
        caller: &Caller,
        filter: &SessionFilter,
        limit: i64,
        offset: i64,
    ) -> Result<(Vec<Session>, i64)> {
        caller.require(Permission::Read)?;
        let (store, tenant) = (&self.store, &caller.tenant);
        Ok(store.list_sessions(tenant, filter, limit, offset).await?)
    }

    /// By the database's clock, which sessions are stamped with.
    pub fn minutes_ago(&self, minutes: i64) -> i64 {
        self.membership.now_ms() - minutes * 60_000
    }

    pub async fn search(
        &self,
        caller: &Caller,
        agent: Option<&Agent>,
        wanted: &[Wanted],
        limit: usize,
    ) -> Result<SearchResults> {
        caller.require(Permission::Read)?;
        let mut found = SearchResults::default();
        if wanted.is_empty() {
            return Ok(found);
        }
        let (store, tenant, began) = (&self.store, &caller.tenant, Instant::now());
        found.is_indexing = true;
        while found.is_indexing && began.elapsed() < MAX_INDEXING_TIME {
            found.is_indexing = store.index_batch(Due::Of(tenant)).await?;
        }
        let (agent, one_more) = (agent.map(|agent| &*agent.id), limit as i64 + 1);
        found.hits = store.search(tenant, agent, wanted, one_more).await?;
        found.has_more = found.hits.len() > limit;
        found.hits.truncate(limit);
        Ok(found)
    }
}

impl SessionFilter {
    /// The `key_pattern` for keys that end in a UUID that starts with these hex digits.
    pub fn uuid_pattern(digits: &str) -> String {
        let mut digits = digits.chars().map(|digit| digit.to_ascii_lowercase());
        let fill = |blank| match blank {
            '_' => digits.next().unwrap_or(blank),
            _ => blank,
        };
        String::from_iter("%________-____-____-____-____________".chars().map(fill))
    }
}
