//! The runner, and one command's use of a copy: fill it, run, ask what changed, and say what was saved.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::process::Child;
use tokio_util::io::ReaderStream;
use tokio_util::sync::CancellationToken;

use super::copy::LocalCopy;
use super::folders::{self, Root};
use super::ledger::{Account, Ledger};
use super::messages::{Change, CopyId, Limits, Request};
use super::pool::{MAX_IDLE, Pool};
use super::process::{self, Folders};
use crate::confine::{Ending, Usage};

/// A supervisor's own memory.
const SUPERVISOR_BYTES: u64 = 2560 * 1024;
/// What a file takes in the lists that are kept and compared.
const MEMORY_PER_FILE: u64 = 512;
/// The idle copies' lists take at most one of so many parts of the commands' memory.
const IDLE_MEMORY_PARTS: u64 = 8;
/// Longer than a tick of the clock that stamps files, so that a later change gets another stamp.
const CLOCK_TICK: Duration = Duration::from_millis(11);
/// A copy that was idle for longer is checked, so that what a cleaner of the temporary folder has
/// removed is not taken for the work of the next command.
const TRUSTED_FOR: Duration = Duration::from_secs(60);
const READ_BYTES: usize = 64 * 1024;

pub struct Runner {
    root: tokio::sync::Mutex<Option<Arc<Root>>>,
    ledger: Ledger,
    idle: Mutex<Pool>,
    /// The next command's supervisor, since starting one is the largest part of a short command's time.
    spare: Mutex<Option<Child>>,
}

/// If it is dropped without [`Lease::release`], its copy is removed.
pub struct Lease {
    runner: Arc<Runner>,
    root: Arc<Root>,
    id: CopyId,
    copy: Arc<Mutex<LocalCopy>>,
    account: Account,
    /// What the copy takes before the command starts.
    reserved: Usage,
}

impl Runner {
    pub fn new(limits: Limits) -> Arc<Self> {
        Arc::new(Self {
            root: Default::default(),
            ledger: Ledger::new(limits),
            idle: Mutex::default(),
            spare: Mutex::default(),
        })
    }

    /// The workspace's latest copy that is free, or else an empty one.
    pub async fn lease(self: &Arc<Self>, id: CopyId) -> io::Result<Lease> {
        let root = self.root().await?;
        let (idle, parent) = (self.idle.lock().take(&id), root.clone());
        let copy = blocking(move || {
            if let Some((since, mut copy)) = idle
                && copy.path().exists()
                && (since.elapsed() < TRUSTED_FOR
                    || copy.changes(u64::MAX).is_ok_and(|it| it.is_empty()))
            {
                return Ok(copy);
            }
            parent.new_folder().map(LocalCopy::new)
        });
        let copy = copy.await?;
        Ok(Lease {
            runner: self.clone(),
            root,
            account: self.ledger.open(&id.tenant),
            id,
            copy: Arc::new(Mutex::new(copy)),
            reserved: Usage::default(),
        })
    }

    /// Removes the tenant's copies that no command is using.
    pub fn forget(&self, tenant: &str) {
        self.idle.lock().forget(tenant);
    }

    /// It is made by the first command, and again if somebody has removed it.
    async fn root(self: &Arc<Self>) -> io::Result<Arc<Root>> {
        let mut root = self.root.lock().await;
        if let Some(root) = root.as_ref().filter(|it| it.path.exists()) {
            return Ok(root.clone());
        }
        let made = Arc::new(blocking(Root::create).await?);
        if root.replace(made.clone()).is_none() {
            tokio::spawn(self.clone().keep_trimming());
        }
        Ok(made)
    }

    /// This blocks, if there is no spare one.
    fn take_supervisor(&self) -> io::Result<Child> {
        let spare = self.spare.lock().take();
        let waiting = spare.and_then(|mut it| matches!(it.try_wait(), Ok(None)).then_some(it));
        waiting.map_or_else(process::start_supervisor, Ok)
    }

    fn start_spare(self: Arc<Self>) {
        tokio::task::spawn_blocking(move || {
            if self.spare.lock().is_none() {
                let started = process::start_supervisor();
                *self.spare.lock() = started.ok();
            }
        });
    }

    async fn keep_trimming(self: Arc<Self>) {
        loop {
            tokio::time::sleep(MAX_IDLE / 60).await;
            self.trim();
        }
    }

    /// Idle copies get the disk that running commands leave.
    fn trim(&self) {
        let total = self.ledger.limits.total;
        let disk_bytes = total.disk_bytes.saturating_sub(self.ledger.disk_bytes());
        let files = total.memory_bytes / IDLE_MEMORY_PARTS / MEMORY_PER_FILE;
        self.idle.lock().trim(disk_bytes, files as usize);
    }
}

impl Lease {
    /// Makes room for a command in a workspace of this size.
    pub fn reserve(&mut self, files: u64, bytes: u64) -> io::Result<()> {
        self.reserved = Usage {
            memory_bytes: SUPERVISOR_BYTES + files * MEMORY_PER_FILE,
            disk_bytes: bytes,
            tasks: 0,
        };
        let counted = self.account.set(self.reserved);
        counted.map_err(|limit| io::Error::other(format!("it needs more than {limit}")))?;
        self.runner.trim();
        Ok(())
    }

    pub fn has_mark(&self, mark: &str) -> bool {
        self.copy.lock().mark.as_deref() == Some(mark)
    }

    /// The mark stays until a file of the copy changes.
    pub fn set_mark(&self, mark: String) {
        self.copy.lock().mark = Some(mark);
    }

    /// Takes each path's version. Removes all other files, and returns the paths that are lacking.
    pub async fn reduce_to(&self, wanted: HashMap<String, String>) -> io::Result<Vec<String>> {
        self.with_copy(move |copy| copy.reduce_to(&wanted)).await
    }

    pub async fn add(
        &self,
        path: String,
        version: String,
        updated_at: i64,
        mut content: impl Stream<Item = io::Result<Bytes>> + Unpin,
    ) -> io::Result<()> {
        let name = path.clone();
        let mut file = tokio::fs::File::from(self.with_copy(move |copy| copy.create(&name)).await?);
        while let Some(chunk) = content.next().await {
            file.write_all(&chunk?).await?;
        }
        file.flush().await?;
        let file = file.into_std().await;
        self.with_copy(move |copy| copy.add(path, version, &file, updated_at))
            .await
    }

    pub async fn add_git_folders(&self) -> io::Result<()> {
        self.with_copy(|copy| copy.add_git_folders()).await
    }

    /// After an error, processes may still live, so the lease must be dropped.
    pub async fn run(
        &self,
        request: Request,
        stop: &CancellationToken,
        on_output: impl FnMut(&str),
    ) -> io::Result<Ending> {
        let (root, time_limit) = (self.root.clone(), request.time_limit);
        let max_file_bytes = self.runner.ledger.limits.share.disk_bytes;
        let runner = self.runner.clone();
        let preparing = self.with_copy(move |copy| {
            let temporary = root.new_folder()?;
            let folders = Folders {
                root: &root.path,
                workspace: copy.path(),
                temporary: temporary.path(),
            };
            Ok((
                process::order(request, &folders, max_file_bytes)?,
                temporary,
                copy.changed_at,
                runner.take_supervisor()?,
            ))
        });
        let (order, temporary, changed_at, supervisor) = preparing.await?;
        if changed_at.elapsed() < CLOCK_TICK {
            tokio::time::sleep_until((changed_at + CLOCK_TICK).into()).await;
        }
        let on_usage = |usage: Usage| {
            self.account.set(Usage {
                memory_bytes: usage.memory_bytes + self.reserved.memory_bytes,
                disk_bytes: usage.disk_bytes.max(self.reserved.disk_bytes),
                ..usage
            })?;
            if usage.disk_bytes > self.reserved.disk_bytes {
                self.runner.trim();
            }
            Ok(())
        };
        let ending =
            process::run(supervisor, &order, time_limit, stop, on_usage, on_output).await?;
        self.runner.clone().start_spare();
        // This waits, so that the disk is free when the account is closed.
        let removing = blocking(move || {
            folders::remove(temporary.path());
            Ok(())
        });
        removing.await.map(|()| ending)
    }

    /// After an error, the lease must be dropped.
    pub async fn changes(&self) -> io::Result<Vec<Change>> {
        let max_disk_bytes = self.runner.ledger.limits.share.disk_bytes;
        self.with_copy(move |copy| copy.changes(max_disk_bytes))
            .await
    }

    pub async fn read(&self, path: &str) -> io::Result<ReaderStream<tokio::fs::File>> {
        let path = path.to_owned();
        let file = self.with_copy(move |copy| copy.open(&path)).await?;
        Ok(ReaderStream::with_capacity(file.into(), READ_BYTES))
    }

    /// Takes the new version of each written file that was saved, and keeps the copy for the next command.
    pub async fn release(self, saved: HashMap<String, String>) {
        let settled = self.with_copy(move |copy| copy.settle(saved)).await;
        drop(self.account);
        if let (Ok(()), Some(copy)) = (settled, Arc::into_inner(self.copy)) {
            self.runner.idle.lock().put(self.id, copy.into_inner());
            self.runner.trim();
        }
    }

    async fn with_copy<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut LocalCopy) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let copy = self.copy.clone();
        blocking(move || work(&mut copy.lock())).await
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
