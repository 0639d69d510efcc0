//! One tenant's workspace for one agent, and which of its two layers has a file.

use std::path::Path;
use std::sync::Arc;

use claw_config::Agent;

use super::file::{File, Source};
use super::folder::Folder;
use super::prompt_cache::PromptCache;
use crate::blobs::Blobs;
use crate::domain::{Error, Limit, Result, Tenant, WorkspaceId, WorkspacePath};
use crate::shares::{Budget, Memory};
use crate::store::Store;

/// What a pod's workspaces share.
pub struct Workspaces {
    pub blobs: Arc<Blobs>,
    pub(super) reading: Budget,
    pub(super) prompt_cache: PromptCache,
}

impl Workspaces {
    pub fn new(blobs: Blobs, memory: Memory) -> Self {
        Self {
            blobs: Arc::new(blobs),
            reading: Budget::new(Limit::ReadToolBytes, memory.part(16), memory.part(64)),
            prompt_cache: PromptCache::new(memory.part(64)),
        }
    }

    pub fn forget_cached(&self) {
        self.prompt_cache.clear();
    }
}

#[derive(Clone)]
pub struct Workspace {
    pub id: WorkspaceId,
    pub(super) pod: Arc<Workspaces>,
    pub(super) folder: Option<Folder>,
    pub(super) max_storage_bytes: Option<u64>,
}

impl Workspace {
    pub fn new(
        pod: Arc<Workspaces>,
        tenant: &Tenant,
        agent: &Agent,
        max_storage_bytes: Option<u64>,
    ) -> Self {
        Self {
            id: WorkspaceId {
                tenant: tenant.clone(),
                agent: agent.id.clone(),
            },
            pod,
            folder: Folder::of(agent, tenant),
            max_storage_bytes,
        }
    }

    /// A path as a user or a model gave it. An absolute one must be in the configured folder.
    pub fn path(&self, typed: &str) -> Result<WorkspacePath> {
        let inside = self
            .folder
            .as_ref()
            .and_then(|folder| Path::new(typed).strip_prefix(&folder.root).ok()?.to_str());
        WorkspacePath::parse(inside.unwrap_or(typed))
    }

    /// `None` also for a folder, and for a file that the tenant may not see.
    pub async fn find(&self, path: &WorkspacePath) -> Result<Option<File>> {
        let is_read_only = self.folder_wins(path);
        let file = |source, is_read_only| File {
            path: path.clone(),
            is_read_only,
            source,
        };
        let own = self.store().workspace_file(&self.id, path).await?;
        let own = own.map(|own| file(Source::Own(own), false));
        if own.is_some() && !is_read_only {
            return Ok(own);
        }
        let wanted = path.clone();
        let on_disk = self.in_folder(move |folder| folder.find(&wanted)).await?;
        let on_disk = on_disk.filter(|it| !it.metadata.is_dir());
        Ok(on_disk
            .map(|it| file(Source::Folder(it), is_read_only))
            .or(own))
    }

    /// Whether the configured folder's file counts, where the tenant has one with the same path.
    pub(super) fn folder_wins(&self, path: &WorkspacePath) -> bool {
        !self.id.tenant.is_default() && !path.is_memory()
    }

    /// Gives the default if the agent has no folder.
    pub(super) async fn in_folder<T: Default + Send + 'static>(
        &self,
        work: impl FnOnce(&Folder) -> T + Send + 'static,
    ) -> Result<T> {
        let Some(folder) = self.folder.clone() else {
            return Ok(T::default());
        };
        let done = tokio::task::spawn_blocking(move || work(&folder)).await;
        done.map_err(|_| Error::Failed("the agent's folder cannot be read".to_owned()))
    }

    pub(super) fn store(&self) -> &Store {
        &self.pod.blobs.store
    }
}
