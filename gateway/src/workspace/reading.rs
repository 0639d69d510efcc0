//! The bytes and the text of a workspace's file.

use std::io::{self, Read};
use std::path::Path;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};

use super::Workspace;
use super::file::{File, Source};
use crate::documents::may_be_document;
use crate::domain::{Error, Result};
use crate::shares::{Reserved, compute};
use crate::store::BlobContent;
use crate::transcript::{FileKind, decode_file, image_type, other_type, text_type, type_by_name};

const MAX_FOLDER_FILE_BYTES: usize = 32 << 20;
/// What the smallest read counts as, which bounds the threads.
const MIN_READ_BYTES: usize = 1 << 20;
/// For a smaller text, starting a thread takes longer than the work, unless that is reading YAML.
const READ_IN_PLACE_BYTES: usize = 8 << 10;
/// A read holds the file, its decoded text and a page of that.
const READ_GROWTH: usize = 3;
const IS_IMAGE: &str = "It is an image, and has no text. A model sees an image only when a user attaches it to a message.";

/// A file's bytes, which count as downloading until they are dropped.
pub struct Whole {
    pub content: Bytes,
    pub hash: String,
    pub mime_type: String,
}

impl Workspace {
    /// Does `work` with the text of a text file or a document. If it has none, that is an
    /// [`Error::UnsupportedFile`] with a sentence that says why.
    pub async fn with_text<T: Send + 'static>(
        &self,
        file: &File,
        work: impl FnOnce(&str) -> T + Send + 'static,
    ) -> Result<T> {
        let (blobs, no_text) = (&self.pod.blobs, |why: &str| {
            Error::UnsupportedFile(why.to_owned())
        });
        let mut stored = file
            .own()
            .map(|own| own.stored.clone())
            .filter(|it| it.kind() != FileKind::Text);
        if let Some(document) = &mut stored {
            match blobs.find_text(document, self.max_storage_bytes).await {
                // A full tenant can still read. The text is only not kept.
                Err(Error::StorageLimit(_)) => stored = None,
                found => found?,
            }
        }
        if let Some(mut stored) = stored {
            let bytes = stored
                .document
                .take()
                .ok_or_else(|| no_text(IS_IMAGE))?
                .map_err(Error::UnsupportedFile)?;
            let room = self.reserve(bytes).await;
            let text = self
                .store()
                .document_text(&stored, bytes)
                .await?
                .ok_or_else(Error::file_missing)?;
            return compute(room, move || work(&text)).await;
        }
        let room = self.reserve(file.bytes()).await;
        let content = self.content(file).await?;
        if may_be_document(&content) {
            let text = blobs.text_of(&self.id.tenant, type_by_name(file.path.name()), async {
                Ok(content)
            });
            let text = text.await?.map_err(Error::UnsupportedFile)?;
            return compute(room, move || work(&text)).await;
        }
        let is_small = content.len() <= READ_IN_PLACE_BYTES && !file.path.is_skill();
        let read = move || match image_type(&content).ok_or_else(|| decode_file(&content)) {
            Ok(_) => Err(no_text(IS_IMAGE)),
            Err(text) if text.contains('\0') => Err(no_text("It is not text.")),
            Err(text) => Ok(work(&text)),
        };
        match is_small {
            true => read(),
            false => compute(room, read).await?,
        }
    }

    /// For a search, which passes over a file that has no text, is too large or has just been removed.
    pub async fn with_text_if_any<T: Send + 'static>(
        &self,
        file: &File,
        work: impl FnOnce(&str) -> T + Send + 'static,
    ) -> Result<Option<T>> {
        match self.with_text(file, work).await {
            Err(Error::UnsupportedFile(_) | Error::FileTooLarge(_) | Error::FileMissing(_)) => {
                Ok(None)
            }
            done => done.map(Some),
        }
    }

    /// For a way in that cannot stream.
    pub async fn whole(&self, file: &File) -> Result<Whole> {
        let content = self
            .pod
            .blobs
            .download_whole(&self.id.tenant, file.bytes(), self.content(file))
            .await?;
        if let Some(own) = file.own() {
            return Ok(Whole {
                content,
                hash: own.stored.hash.clone(),
                mime_type: own.stored.mime_type.clone(),
            });
        }
        let named = type_by_name(file.path.name());
        compute((), move || {
            let as_text = || {
                (!may_be_document(&content)).then(|| text_type(named, &decode_file(&content)))?
            };
            let mime_type = image_type(&content).map(str::to_owned).or_else(as_text);
            Whole {
                hash: BlobContent::of(&content).hash(),
                mime_type: mime_type.unwrap_or_else(|| other_type(named)),
                content,
            }
        })
        .await
    }

    /// Each chunk of the tenant's own file is read when it is asked for.
    pub async fn download(&self, file: &File) -> Result<Download> {
        if let Some(own) = file.own() {
            let (hash, mime_type) = (own.stored.hash.clone(), own.stored.mime_type.clone());
            return Ok(Download {
                bytes: file.bytes(),
                hash,
                mime_type,
                chunks: self.pod.blobs.chunks(&own.stored).boxed(),
            });
        }
        let Whole {
            content,
            hash,
            mime_type,
        } = self.whole(file).await?;
        Ok(Download {
            bytes: content.len(),
            hash,
            mime_type,
            chunks: stream::iter([Ok(content)]).boxed(),
        })
    }

    /// Room to work on a text of this size. The caller must hold none.
    pub(super) async fn reserve(&self, bytes: usize) -> Reserved {
        let bytes = (bytes.min(MAX_FOLDER_FILE_BYTES) * READ_GROWTH).max(MIN_READ_BYTES);
        self.pod.reading.reserve(&self.id.tenant, bytes).await
    }

    /// The caller has reserved the memory.
    pub(super) async fn content(&self, file: &File) -> Result<Vec<u8>> {
        match file.bytes() > MAX_FOLDER_FILE_BYTES {
            true => Err(Error::FileTooLarge(format!(
                "it has more than {MAX_FOLDER_FILE_BYTES} bytes"
            ))),
            false => self.start_of(file, file.bytes()).await,
        }
    }

    /// At least the first `bytes`. The caller has reserved the memory.
    pub(super) async fn start_of(&self, file: &File, bytes: usize) -> Result<Vec<u8>> {
        let target = match &file.source {
            Source::Own(own) if let Some(content) = &own.content => return Ok(content.clone()),
            Source::Own(own) => {
                return self
                    .store()
                    .start_of_file(&own.stored, bytes)
                    .await?
                    .ok_or_else(Error::file_missing);
            }
            Source::Folder(on_disk) => on_disk.target.clone(),
        };
        let read = self
            .in_folder(move |_| Some(read_start(&target, bytes)))
            .await?;
        read.ok_or_else(Error::file_missing)?
            .map_err(|error| Error::UnsupportedFile(format!("It cannot be read: {error}.")))
    }
}

pub struct Download {
    pub bytes: usize,
    pub hash: String,
    pub mime_type: String,
    pub chunks: BoxStream<'static, Result<Bytes>>,
}

pub(super) fn read_start(path: &Path, bytes: usize) -> io::Result<Vec<u8>> {
    // Opening a pipe would wait for ever.
    let size = Some(path.metadata()?)
        .filter(|it| it.is_file())
        .ok_or_else(|| io::Error::other("it is no regular file"))?
        .len();
    let mut content = Vec::with_capacity(bytes.min(size as usize));
    std::fs::File::open(path)?
        .take(bytes as u64)
        .read_to_end(&mut content)?;
    Ok(content)
}
