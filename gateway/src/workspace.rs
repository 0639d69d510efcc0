//! An agent's configured folder, as one tenant may see it.

use std::path::{Component, Path, PathBuf};

use claw_config::{Agent, SharedFiles};

use crate::domain::Tenant;

/// Kubernetes mounts a ConfigMap or a Secret as links into the folder that this link names.
const MOUNTED_DATA: &str = "..data";

pub struct Workspace {
    pub root: PathBuf,
    /// `None` for the tenant `default`, which sees everything.
    shared: Option<SharedFiles>,
}

impl Workspace {
    pub fn of(agent: &Agent, tenant: &Tenant) -> Option<Self> {
        Some(Self {
            root: agent.workspace.clone()?,
            shared: (!tenant.is_default()).then(|| agent.shared_files.clone()),
        })
    }

    /// The canonical form of `path`, if it is inside the folder and the tenant may see it.
    pub fn resolve(&self, path: &Path) -> Option<PathBuf> {
        let root = self.root.canonicalize().ok()?;
        let path = self.root.join(path);
        let target = path.canonicalize().ok()?;
        let inside = target.strip_prefix(&root).ok()?;
        let Some(shared) = &self.shared else {
            return Some(target);
        };
        // `private/../AGENTS.md` would tell whether the folder `private` exists.
        let asked = path.strip_prefix(&self.root).ok()?;
        if asked.components().any(|part| part == Component::ParentDir) {
            return None;
        }
        let data = root.join(MOUNTED_DATA).canonicalize().ok();
        let inside = data
            .and_then(|data| target.strip_prefix(data).ok())
            .unwrap_or(inside);
        let is_shared = |path: &Path| match target.is_dir() {
            true => shared.may_list(path),
            false => shared.may_read(path),
        };
        (is_shared(asked) && is_shared(inside)).then_some(target)
    }

    /// Whether a listing may name `path`.
    pub fn lists(&self, path: &Path) -> bool {
        self.shared.is_none() || self.resolve(path).is_some()
    }

    /// Whether a start-up file goes into the tenant's prompt. Unlike a path that a model chose, it
    /// may be a link that leaves the folder.
    pub fn shares_start_up_file(&self, name: &Path) -> bool {
        let Some(shared) = &self.shared else {
            return true;
        };
        let (target, root) = (self.root.join(name), self.root.canonicalize());
        let leaves_folder = || matches!((target.canonicalize(), root), (Ok(it), Ok(root)) if !it.starts_with(&root));
        shared.may_read(name) && (self.resolve(name).is_some() || leaves_folder())
    }
}
