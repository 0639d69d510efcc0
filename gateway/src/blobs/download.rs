//! Reads a stored file for a client, within the budget for downloads.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use tokio::time::Instant;

use super::Blobs;
use crate::domain::{Error, Result, Tenant};
use crate::shares::Reserved;
use crate::store::StoredFile;

const DOWNLOAD_WAIT: Duration = Duration::from_secs(30);
/// The driver, the caller's encoding and the answer each hold a file that is read in one piece.
const COPIES_OF_A_WHOLE_FILE: usize = 4;

/// Bytes that count as downloading until they are dropped.
struct Downloaded {
    content: Vec<u8>,
    _reserved: Reserved,
}

impl AsRef<[u8]> for Downloaded {
    fn as_ref(&self) -> &[u8] {
        &self.content
    }
}

impl Blobs {
    /// Each chunk is read when it is asked for.
    pub fn chunks(&self, file: &StoredFile) -> impl Stream<Item = Result<Bytes>> + use<> {
        let shared = (self.store.clone(), self.downloads.clone(), file.clone());
        stream::iter(0..file.chunks()).then(move |number| {
            let (store, budget, file) = shared.clone();
            async move {
                let copies = file.blob.map_or(COPIES_OF_A_WHOLE_FILE, |_| 1);
                let _reserved = budget
                    .reserve(&file.tenant, copies * file.chunk_bytes())
                    .await;
                let content = store
                    .chunk(&file, number)
                    .await?
                    .ok_or_else(Error::file_missing)?;
                Ok(Bytes::from_owner(Downloaded { content, _reserved }))
            }
        })
    }

    /// For a way in that cannot stream. `reading` gives about `bytes`, and starts once there is room.
    pub async fn download_whole(
        &self,
        tenant: &Tenant,
        bytes: usize,
        reading: impl Future<Output = Result<Vec<u8>>>,
    ) -> Result<Bytes> {
        let deadline = Instant::now() + DOWNLOAD_WAIT;
        let _reserved = self
            .downloads
            .reserve_by(tenant, COPIES_OF_A_WHOLE_FILE * bytes, deadline)
            .await?;
        let content = reading.await?;
        Ok(Bytes::from_owner(Downloaded { content, _reserved }))
    }

    /// The caller has reserved the memory.
    pub async fn whole(&self, file: &StoredFile) -> Result<Vec<u8>> {
        let content = self.store.start_of_file(file, file.bytes).await?;
        content.ok_or_else(Error::file_missing)
    }
}
