//! The agents' configured folder in the gateway's pods.

use serde_json::json;

use super::builder::{Builder, WORKSPACE_ARCHIVE};
use super::pod::{CONFIG_PATH, Pod};
use crate::validate::{ValidWorkspace, WORKSPACE_PATH};

const VOLUME: &str = "claw-workspace";
/// The same volume, where the gateway may write to it.
const UNPACKED_PATH: &str = "/var/claw/workspace";

impl Builder<'_> {
    pub(super) fn mount_workspace(&self, pod: &mut Pod) {
        let name = match &self.valid.workspace {
            None => return,
            Some(ValidWorkspace::Volume { name, .. }) => name,
            Some(ValidWorkspace::Archive(_)) => {
                pod.files.push(WORKSPACE_ARCHIVE);
                pod.volumes.push(json!({"name": VOLUME, "emptyDir": {}}));
                pod.mounts
                    .push(json!({"name": VOLUME, "mountPath": UNPACKED_PATH}));
                pod.container["args"]
                    .as_array_mut()
                    .expect("a list")
                    .extend([
                        format!("--unpack={CONFIG_PATH}/{WORKSPACE_ARCHIVE}").into(),
                        format!("--unpack-to={UNPACKED_PATH}").into(),
                    ]);
                VOLUME
            }
        };
        (pod.mounts).push(json!({"name": name, "mountPath": WORKSPACE_PATH, "readOnly": true}));
    }
}
