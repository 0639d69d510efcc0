//! The store, and the pod's budgets for files.

use std::num::NonZero;
use std::sync::Arc;

use crate::domain::Limit;
use crate::shares::{Budget, Memory};
use crate::store::Store;

/// Each file that is being processed is in memory whole.
const MEMORY_PER_PROCESSED_FILE: usize = 256 << 20;

pub struct Blobs {
    pub store: Arc<Store>,
    pub(super) uploads: Budget,
    pub(super) downloads: Budget,
    pub(super) processing: Budget,
    /// What decoding takes, besides the file.
    pub(super) processing_bytes: Budget,
}

impl Blobs {
    pub fn new(store: Arc<Store>, memory: Memory) -> Self {
        let halved = |limit, total| Budget::new(limit, total, total / 2);
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self {
            store,
            uploads: halved(Limit::UploadBytes, memory.part(32)).for_long_use(),
            downloads: halved(Limit::DownloadBytes, memory.part(16)).for_long_use(),
            processing: halved(
                Limit::FileProcessing,
                cores.min(memory.part(MEMORY_PER_PROCESSED_FILE)),
            ),
            processing_bytes: halved(Limit::FileProcessingBytes, memory.part(8)),
        }
    }
}
