//! Each tenant's share of rendering and highlighting.

use crate::domain::{Limit, Result, Tenant};
use crate::shares::{Budget, Memory, compute};

/// A render can hold this many times its text.
const GROWTH: usize = 100;
/// Keeps a tenant's share below what the longest text needs, so that it renders one such at a time.
const MAX_RENDER_BYTES: usize = 256 << 20;
const RENDERS_OF_TENANT: usize = 2;
const HIGHLIGHTS_OF_POD: usize = 4;

pub struct Rendering {
    render_bytes: Budget,
    /// What the shortest text counts as, which bounds the threads.
    least_bytes: usize,
    /// Highlighting has its own limit, because it is slower and a reply can be read without it.
    highlights: Budget,
}

impl Rendering {
    pub(super) fn new(memory: Memory) -> Self {
        let total = memory.part(8).min(MAX_RENDER_BYTES);
        let share = total / 4;
        Self {
            render_bytes: Budget::new(Limit::Rendering, total, share),
            least_bytes: share / RENDERS_OF_TENANT,
            highlights: Budget::new(Limit::Highlighting, HIGHLIGHTS_OF_POD, 1),
        }
    }

    pub async fn render<T: Send + 'static>(
        &self,
        tenant: &Tenant,
        text_bytes: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let bytes = (text_bytes * GROWTH).max(self.least_bytes);
        compute(self.render_bytes.reserve(tenant, bytes).await, work).await
    }

    pub async fn highlight<T: Send + 'static>(
        &self,
        tenant: &Tenant,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        compute(self.highlights.reserve(tenant, 1).await, work).await
    }
}
