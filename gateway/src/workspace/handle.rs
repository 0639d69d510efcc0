//! One tenant's workspace for one agent, and which of its two layers has a file.

use std::path::Path;
use std::sync::Arc;

use claw_config::{Agent, SandboxMode};

use super::file::{File, Source};
use super::folder::Folder;
use super::prompt_cache::PromptCache;
use crate::blobs::Blobs;
use crate::domain::{Error, Limit, Result, Tenant, WorkspaceId, WorkspacePath};
use crate::shares::{Budget, Memory};
use crate::store::{Store, WorkspaceFile};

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

/// Whether the tenant's local commands run in the sandbox.
pub fn is_confined(tenant: &Tenant, agent: &Agent) -> bool {
    !tenant.is_default() || agent.sandbox.mode != Some(SandboxMode::Off)
}

#[derive(Clone)]
pub struct Workspace {
    pub id: WorkspaceId,
    pub(super) pod: Arc<Workspaces>,
    pub(super) folder: Option<Folder>,
    /// The configured folder is the only layer, and is written to, so that the host's shell sees the same files.
    pub(super) is_on_disk: bool,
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
            is_on_disk: agent.workspace.is_some() && !is_confined(tenant, agent),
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
            is_shared: !self.is_on_disk && matches!(source, Source::Folder(_)),
            source,
        };
        let own = self.own_file(path).await?;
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

    pub(super) async fn own_file(&self, path: &WorkspacePath) -> Result<Option<WorkspaceFile>> {
        match self.is_on_disk {
            true => Ok(None),
            false => Ok(self.store().workspace_file(&self.id, path).await?),
        }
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
