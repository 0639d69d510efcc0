//! What all of a pod's sockets and API requests may hold at once, and each tenant's share of it.

use futures_util::future::BoxFuture;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::domain::{Limit, Tenant};
use crate::shares::{Budget, Memory, Reserved, Tally};

/// A message up to this size never waits for room, in either direction.
pub const SMALL_BYTES: usize = 16 * 1024;
/// A frame is copied into params, decoded, and copied again for the database.
const COPIES_OF_A_FRAME: usize = 4;
/// A tenant has only one at a time, so no tenant alone can make another wait.
const OVERSIZED_AT_ONCE: usize = 2;
const MEMORY_PER_REQUEST: usize = 512 * 1024;

pub struct Budgets {
    incoming: Budget,
    incoming_share: usize,
    oversized: Semaphore,
    pub requests: Budget,
    pub outgoing: Tally,
}

impl Budgets {
    pub fn new(memory: Memory) -> Self {
        let (bytes, requests) = (memory.part(8), memory.part(MEMORY_PER_REQUEST));
        Self {
            incoming: Budget::new(Limit::IncomingBytes, bytes, bytes / 4),
            incoming_share: bytes / 4,
            oversized: Semaphore::new(OVERSIZED_AT_ONCE),
            requests: Budget::new(Limit::RequestsInFlight, requests, requests / 4),
            outgoing: Tally::new(Limit::OutgoingBytes, bytes, bytes / 2),
        }
    }

    /// The sender decides how long this is held, so it is never more than the tenant's share.
    pub fn reserve_message(&self, tenant: &Tenant, bytes: usize) -> BoxFuture<'static, Reserved> {
        let (budget, tenant) = (self.incoming.clone(), tenant.clone());
        let amount = (bytes * COPIES_OF_A_FRAME).min(self.incoming_share);
        Box::pin(async move { budget.reserve(&tenant, amount).await })
    }

    /// The copies of a message may not fit into the share that it has reserved. Only a few such
    /// messages are worked on at once.
    pub async fn admit_copies(&self, bytes: usize) -> Option<SemaphorePermit<'_>> {
        match bytes * COPIES_OF_A_FRAME > self.incoming_share {
            true => self.oversized.acquire().await.ok(),
            false => None,
        }
    }
}
