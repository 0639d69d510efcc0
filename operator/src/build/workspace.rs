//! The agents' configured folder in the gateway's pods.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::builder::Builder;
use super::pod::Pod;
use crate::object::digest;
use crate::validate::{FileSource, ValidWorkspace, WORKSPACE_PATH};

const VOLUME: &str = "claw-workspace";

impl Builder<'_> {
    pub(super) fn mount_workspace(&mut self, pod: &mut Pod) {
        let name = match &self.valid.workspace {
            None => return,
            Some(ValidWorkspace::Volume { name, .. }) => name,
            Some(ValidWorkspace::Files(files)) => {
                let sources = self.project(files);
                (pod.volumes).push(json!({"name": VOLUME, "projected": {"sources": sources}}));
                VOLUME
            }
        };
        (pod.mounts).push(json!({"name": name, "mountPath": WORKSPACE_PATH, "readOnly": true}));
    }

    /// The sources of a projected volume. Inline files go into the config Secret.
    fn project(&mut self, files: &BTreeMap<String, FileSource>) -> Vec<Value> {
        let (mut config_maps, mut inline) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for (path, source) in files {
            match source {
                FileSource::ConfigMap { name, key } => {
                    let items = config_maps.entry(name).or_default();
                    items.push(json!({"key": key, "path": path}));
                }
                FileSource::Inline(text) => {
                    // A key cannot hold a slash. It follows the path, so that old pods never get another file's text.
                    let key = format!("workspace-{}", digest(&json!(path)));
                    inline.push(json!({"key": key, "path": path}));
                    self.files.insert(key, (*text).to_owned());
                }
            }
        }
        // Optional, so that an old pod can still start after one of its files has been removed.
        let secret = (!inline.is_empty()).then(|| {
            let name = self.valid.names.config().name;
            json!({"secret": {"name": name, "items": inline, "optional": true}})
        });
        let config_maps = (config_maps.into_iter())
            .map(|(name, items)| json!({"configMap": {"name": name, "items": items}}));
        config_maps.chain(secret).collect()
    }
}
