//! Changing a workspace. Each write names the version that it replaces, and fails if another has come first.

use bytes::Bytes;
use futures_util::{Stream, stream};

use super::{File, Workspace};
use crate::blobs::Incoming;
use crate::documents::may_be_document;
use crate::domain::{Error, Result, WorkspacePath};
use crate::shares::{Reserved, compute};
use crate::store::{BlobContent, Owner, WorkspaceWrite};
use crate::transcript::{FileKind, decode_file, image_type, saved_like, type_by_name};

/// What a client believes to be at a path.
#[derive(Clone, Copy)]
pub enum Expected<'a> {
    Anything,
    Nothing,
    /// `*` stands for any.
    Hash(&'a str),
}

#[derive(Clone, Copy, Default)]
pub struct WriteOptions<'a> {
    /// Where the version that is replaced goes, unless it is to be deleted.
    pub keep_as: Option<&'a WorkspacePath>,
    /// The `context_id` of the session whose model knows all of the new version.
    pub known_to: Option<i64>,
}

/// A text as it has been stored.
pub struct Written {
    pub hash: String,
    /// As [`File::version`] gives it.
    pub version: String,
}

impl Workspace {
    /// The file at `path`, if it is as expected.
    pub async fn find_expected(
        &self,
        path: &WorkspacePath,
        expected: Expected<'_>,
    ) -> Result<Option<File>> {
        let file = self.find(path).await?;
        let is_so = match (expected, &file) {
            (_, Some(file)) if file.is_read_only => return Err(Error::FileReadOnly),
            (Expected::Anything, _)
            | (Expected::Nothing, None)
            | (Expected::Hash("*"), Some(_)) => true,
            (Expected::Hash(hash), Some(file)) => {
                self.download(file).await?.hash.eq_ignore_ascii_case(hash)
            }
            _ => false,
        };
        is_so.then_some(file).ok_or(Error::FileChanged)
    }

    /// Stores bytes that arrive from a client.
    pub async fn upload(
        &self,
        path: &WorkspacePath,
        replaces: Option<&File>,
        declared_type: &str,
        body: impl Stream<Item = Result<Bytes>> + Unpin,
    ) -> Result<()> {
        let _room = self.pod.blobs.reserve_upload(&self.id.tenant).await?;
        let declared_type = Some(type_by_name(path.name()))
            .filter(|it| !it.is_empty())
            .unwrap_or(declared_type);
        self.put(path, replaces, WriteOptions::default(), declared_type, body)
            .await
            .map(drop)
    }

    /// Stores a file that a command has made. The version that it replaces goes to `keep_as`, if that is given.
    pub async fn put_bytes(
        &self,
        path: &WorkspacePath,
        replaces: Option<&File>,
        keep_as: Option<&WorkspacePath>,
        body: impl Stream<Item = Result<Bytes>> + Unpin,
    ) -> Result<()> {
        let _room = self.pod.blobs.reserve_upload(&self.id.tenant).await?;
        let options = WriteOptions {
            keep_as,
            known_to: None,
        };
        self.put(path, replaces, options, type_by_name(path.name()), body)
            .await
            .map(drop)
    }

    /// Stores `text` as it is.
    pub async fn write_text(
        &self,
        path: &WorkspacePath,
        replaces: Option<&File>,
        options: WriteOptions<'_>,
        text: String,
    ) -> Result<Written> {
        self.put_text(path, replaces, options, text.into_bytes())
            .await
    }

    /// Replaces a text file's text with what `change` makes of it. The file keeps its line ends.
    pub async fn change_text(
        &self,
        file: &File,
        options: WriteOptions<'_>,
        change: impl FnOnce(String) -> Result<String> + Send + 'static,
    ) -> Result<Written> {
        let room = self.reserve(2 * file.bytes()).await;
        let original = self.content(file).await.map_err(|error| match error {
            Error::FileMissing(_) => Error::FileChanged,
            error => error,
        })?;
        let changing = compute((), move || -> Result<(Vec<u8>, Reserved)> {
            let text = decode_file(&original);
            if may_be_document(&original) || image_type(&original).is_some() || text.contains('\0')
            {
                return Err(Error::UnsupportedFile(
                    "Only a text file can be changed. Use another path.".to_owned(),
                ));
            }
            Ok((saved_like(&original, &change(text)?), room))
        });
        let (content, _room) = changing.await??;
        self.put_text(&file.path, Some(file), options, content)
            .await
    }

    pub async fn delete(&self, file: &File) -> Result<()> {
        if self.is_on_disk {
            return self.delete_on_disk(&file.path).await.map(drop);
        }
        let own = file.own().ok_or(Error::FileReadOnly)?;
        match self
            .store()
            .delete_workspace_file(&self.id, own.row)
            .await?
        {
            true => self.free_storage().await,
            false => return Err(Error::FileChanged),
        }
        Ok(())
    }

    /// Deletes the tenant's own files in a folder and below it, and returns how many there were.
    pub async fn delete_folder(&self, folder: &WorkspacePath, is_recursive: bool) -> Result<u64> {
        if folder.is_root() {
            return Err(Error::Invalid(
                "the workspace itself cannot be deleted: name a file or a folder".to_owned(),
            ));
        }
        self.list(folder).await?;
        if !is_recursive {
            return Err(Error::Invalid(
                "that is a folder: set recursive to delete it with all that it holds".to_owned(),
            ));
        }
        if self.is_on_disk {
            return self.delete_on_disk(folder).await;
        }
        let deleted = self
            .store()
            .delete_workspace_folder(&self.id, folder)
            .await?;
        if deleted == 0 {
            return Err(Error::FileReadOnly);
        }
        self.free_storage().await;
        Ok(deleted)
    }

    async fn put_text(
        &self,
        path: &WorkspacePath,
        replaces: Option<&File>,
        options: WriteOptions<'_>,
        content: Vec<u8>,
    ) -> Result<Written> {
        let hash = BlobContent::of(&content).hash();
        let mut version = hash.clone();
        if replaces.is_none_or(|old| old.version() != version) {
            let named =
                Some(type_by_name(path.name())).filter(|it| FileKind::of(it) == FileKind::Text);
            let body = stream::iter([Ok(content.into())]);
            let declared_type = named.unwrap_or("text/plain");
            let on_disk = self
                .put(path, replaces, options, declared_type, body)
                .await?;
            version = on_disk.unwrap_or(version);
        }
        Ok(Written { hash, version })
    }

    /// Returns the new version, unless that is the content's hash.
    async fn put(
        &self,
        path: &WorkspacePath,
        replaces: Option<&File>,
        options: WriteOptions<'_>,
        declared_type: &str,
        body: impl Stream<Item = Result<Bytes>> + Unpin,
    ) -> Result<Option<String>> {
        match replaces {
            Some(file) if file.is_read_only => return Err(Error::FileReadOnly),
            Some(_) => {}
            None => self.check_place_in_folder(path).await?,
        }
        if self.is_on_disk {
            return self
                .put_on_disk(path, replaces, options.keep_as, body)
                .await
                .map(Some);
        }
        let replaced = replaces.and_then(File::own);
        // The old version is freed only afterwards, and must not keep a nearly full tenant from editing.
        let freed = replaced
            .filter(|_| options.keep_as.is_none())
            .map_or(0, |old| old.stored.bytes as u64);
        let replaces = replaced.map(|old| old.row);
        let write = WorkspaceWrite {
            replaces,
            keep_as: options.keep_as,
            known_to: options.known_to,
            ..self.new_file(path)
        };
        let max_storage_bytes = self.max_storage_bytes.map(|it| it.saturating_add(freed));
        let incoming = Incoming::New {
            label: "the file",
            declared_type,
            max_storage_bytes,
        };
        let storing =
            self.pod
                .blobs
                .store_file(&self.id.tenant, incoming, Owner::Workspace(&write), body);
        storing.await.map_err(|error| match error {
            Error::StorageLimit(raised) => Error::StorageLimit(raised - freed),
            error => error,
        })?;
        if replaces.is_some() {
            self.free_storage().await;
        }
        Ok(None)
    }

    pub(super) fn new_file<'a>(&'a self, path: &'a WorkspacePath) -> WorkspaceWrite<'a> {
        WorkspaceWrite {
            workspace: &self.id,
            path,
            replaces: None,
            keep_as: None,
            known_to: None,
            is_attached: false,
            updated_at: None,
            max_storage_bytes: self.max_storage_bytes,
        }
    }

    /// One name cannot be both a file and a folder. The store checks that among the tenant's own files.
    async fn check_place_in_folder(&self, path: &WorkspacePath) -> Result<()> {
        let wanted = path.clone();
        let clash = self.in_folder(move |disk| {
            let mut places = std::iter::successors(Some(wanted.clone()), WorkspacePath::parent);
            let (place, found) =
                places.find_map(|place| Some((place.clone(), disk.find(&place)?)))?;
            match (place == wanted, found.metadata.is_dir()) {
                (true, true) => Some(format!("{:?} is a folder", place.to_string())),
                (false, false) => Some(format!("{:?} is a file, not a folder", place.as_str())),
                _ => None,
            }
        });
        let clash = clash
            .await?
            .or_else(|| path.is_root().then(|| "a file needs a name".to_owned()));
        clash.map_or(Ok(()), |why| Err(Error::Invalid(why)))
    }

    async fn free_storage(&self) {
        // If this fails, the sweep removes the blobs.
        let _ = self
            .store()
            .remove_unused_blobs(Some(&self.id.tenant))
            .await;
    }
}
