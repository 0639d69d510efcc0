//! The pod's budgets for files and forks.

use std::num::NonZero;

use crate::domain::Limit;
use crate::shares::{Budget, Memory};

/// Each file that is being processed is in memory whole.
const MEMORY_PER_PROCESSED_FILE: usize = 256 << 20;

pub struct FileBudgets {
    pub uploads: Budget,
    pub downloads: Budget,
    pub processing: Budget,
    /// What decoding takes, besides the file.
    pub processing_bytes: Budget,
    /// A tenant's forks go one at a time, so that the first does not finish together with the last.
    pub forks: Budget,
}

impl FileBudgets {
    pub fn new(memory: Memory) -> Self {
        let halved = |limit, total| Budget::new(limit, total, total / 2);
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self {
            uploads: halved(Limit::UploadBytes, memory.part(32)).for_long_use(),
            downloads: halved(Limit::DownloadBytes, memory.part(16)).for_long_use(),
            processing: halved(
                Limit::FileProcessing,
                cores.min(memory.part(MEMORY_PER_PROCESSED_FILE)),
            ),
            processing_bytes: halved(Limit::FileProcessingBytes, memory.part(8)),
            forks: Budget::new(Limit::Forks, 16, 1),
        }
    }
}
