//! A turn's workspace, and which version of each file its model has seen.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::RwLock;

use crate::domain::{Error, Result, START_UP_FILES, WorkspacePath};
use crate::tools::definition::Outcome;
use crate::workspace::{File, PromptFiles, Workspace};

/// Long enough for a document to wait for its turn, and then to be read.
const READ_TIME_LIMIT: Duration = Duration::from_secs(90);

pub struct TurnFiles {
    pub workspace: Workspace,
    /// `None` is a path that was seen to be free.
    seen: Mutex<HashMap<WorkspacePath, Option<String>>>,
    /// The model gets what this reply's calls read only after it has written all of them.
    just_read: Mutex<HashMap<WorkspacePath, Read>>,
    /// Tokio's lock is fair, so one reply's calls take effect in their order.
    order: RwLock<()>,
}

pub(super) enum Read {
    /// With its version, unless there is no such file.
    Whole(Option<String>),
    /// A part of a newer version than the model had seen.
    PartOfNewer,
}

#[derive(PartialEq)]
pub(super) enum Seen {
    Never,
    AsItIs,
    BeforeAChange,
}

impl TurnFiles {
    pub fn new(workspace: Workspace) -> Self {
        Self {
            workspace,
            seen: Mutex::default(),
            just_read: Mutex::default(),
            order: RwLock::default(),
        }
    }

    /// A file that the prompt has only the start of does not count as seen.
    pub fn note_prompt(&self, files: &PromptFiles) {
        let mut seen = self.seen.lock();
        seen.extend(START_UP_FILES.map(|name| (WorkspacePath::stored(name), None)));
        for file in &files.start_up {
            match file.kept_chars == file.chars {
                true => seen.insert(file.path.clone(), Some(file.version.clone())),
                false => seen.remove(&file.path),
            };
        }
    }

    pub fn end_round(&self) {
        let mut seen = self.seen.lock();
        for (path, read) in self.just_read.lock().drain() {
            match read {
                Read::Whole(version) => seen.insert(path, version),
                Read::PartOfNewer => seen.remove(&path),
            };
        }
    }

    pub(super) fn note_read(&self, path: &WorkspacePath, read: Read) {
        self.just_read.lock().insert(path.clone(), read);
    }

    pub(super) fn note_written(&self, path: &WorkspacePath, version: Option<String>) {
        self.just_read.lock().remove(path);
        self.seen.lock().insert(path.clone(), version);
    }

    pub(super) fn seen(&self, file: &File) -> Seen {
        match self.seen.lock().get(&file.path) {
            None => Seen::Never,
            Some(version) if *version == Some(file.version()) => Seen::AsItIs,
            Some(_) => Seen::BeforeAChange,
        }
    }

    /// Waits for the writes that come before the caller in their reply.
    pub async fn earlier_writes(&self) {
        drop(self.order.read().await);
    }

    pub(super) async fn reading(&self, work: impl Future<Output = Result<String>>) -> Outcome {
        let _in_order = self.order.read().await;
        let read = tokio::time::timeout(READ_TIME_LIMIT, work).await;
        read.map_err(|_| format!("Reading timed out after {READ_TIME_LIMIT:?}."))?
            .map_err(for_model)
    }

    pub(super) async fn writing(&self, work: impl Future<Output = Result<String>>) -> Outcome {
        let _in_order = self.order.write().await;
        work.await.map_err(for_model)
    }
}

fn for_model(error: Error) -> String {
    match error {
        // Every cause gets one error, so that it reveals nothing about hidden files.
        Error::PathNotFound => "There is no such file or folder inside the workspace.".to_owned(),
        Error::FileChanged => "Nothing was done: the user or another chat has changed the file since you saw it. Read it again, and keep their change.".to_owned(),
        Error::FileReadOnly => "Nothing was done: it is the administrator's, and read-only. Use another path.".to_owned(),
        Error::UnsupportedFile(sentence) => sentence,
        error => format!("It failed: {error}."),
    }
}
