//! The copies that no command is using.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::copy::LocalCopy;
use super::messages::CopyId;

/// A file that its owner has deleted stays in a copy for this long.
pub const MAX_IDLE: Duration = Duration::from_secs(3600);
const MAX_COPIES: usize = 1000;

/// The one that was used longest ago comes first.
#[derive(Default)]
pub struct Pool(VecDeque<(CopyId, Instant, LocalCopy)>);

impl Pool {
    /// Also says since when it was idle.
    pub fn take(&mut self, id: &CopyId) -> Option<(Instant, LocalCopy)> {
        let newest = self.0.iter().rposition(|(it, ..)| it == id)?;
        self.0.remove(newest).map(|(_, since, copy)| (since, copy))
    }

    pub fn put(&mut self, id: CopyId, copy: LocalCopy) {
        self.0.push_back((id, Instant::now(), copy));
    }

    pub fn forget(&mut self, tenant: &str) {
        self.0.retain(|(id, ..)| id.tenant != tenant);
    }

    /// Drops copies until the rest fit.
    pub fn trim(&mut self, max_disk_bytes: u64, max_files: usize) {
        let mut bytes: u64 = self.0.iter().map(|(.., it)| it.disk_bytes).sum();
        let mut files: usize = self.0.iter().map(|(.., it)| it.count()).sum();
        while let Some((_, since, oldest)) = self.0.front() {
            let fit = bytes <= max_disk_bytes && files <= max_files && self.0.len() <= MAX_COPIES;
            if fit && since.elapsed() < MAX_IDLE {
                break;
            }
            (bytes, files) = (bytes - oldest.disk_bytes, files - oldest.count());
            self.0.pop_front();
        }
    }
}
