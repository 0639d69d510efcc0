//! Reads the settings again when one of their files changes, and on SIGHUP.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use claw_config::Config;
use serde_json::Value;
use tokio::signal::unix::Signal;
use tokio::task::block_in_place;
use tokio::time::{sleep, timeout};

use super::pod_args::{PodArgs, Remarks};
use super::unpack::Archive;
use crate::settings::SettingsSender;

/// Polling also sees a link that is replaced, as Kubernetes does it, and a file on a network.
const POLL_EVERY: Duration = Duration::from_secs(1);
/// A file that is still being written may be valid, and lack a restriction.
const QUIET_FOR: Duration = Duration::from_millis(250);

/// A file's inode, size and time of last change. `None` while it is missing.
type Stamp = Option<(u64, u64, i64, i64)>;

pub struct Reloading {
    pod: PodArgs,
    archive: Archive,
    at_start: [(&'static str, Value); 9],
    remarks: Remarks,
    stamps: Vec<Stamp>,
}

impl Reloading {
    pub fn new(pod: PodArgs, archive: Archive, config: &Config, remarks: Remarks) -> Self {
        let mut reloading = Self {
            pod,
            archive,
            at_start: config.read_at_start(),
            remarks,
            stamps: Vec::new(),
        };
        reloading.stamps = reloading.stamps_now();
        reloading
    }

    pub async fn run(mut self, sender: Arc<SettingsSender>, mut hang_ups: Signal) {
        loop {
            let is_asked = timeout(POLL_EVERY, hang_ups.recv()).await.is_ok();
            let stamps = self.stamps_now();
            // After a refusal, the mend may be in a file that the last good settings did not name.
            if !is_asked && stamps == self.stamps && sender.refusal().is_none() {
                continue;
            }
            sleep(QUIET_FOR).await;
            if !is_asked && self.stamps_now() != stamps {
                continue;
            }
            self.stamps = stamps;
            match block_in_place(|| self.reload(&sender)) {
                Ok(()) => tracing::info!("the settings have been read again"),
                Err(why) => sender.refuse(format!("{why:#}")),
            }
        }
    }

    fn reload(&mut self, sender: &SettingsSender) -> anyhow::Result<()> {
        let file = self.pod.read_file(self.pod.config.as_deref())?;
        ensure!(
            !file.loaded.is_empty,
            "the config file is empty: restart the gateway if that is meant"
        );
        let file = file.check_as_change(|| self.remarks.has_slack_fault)?;
        let (checked, remarks) = self.pod.complete(file, Some(&sender.watch().current()))?;
        self.archive.unpack()?;
        for warning in remarks
            .warnings
            .iter()
            .filter(|it| !self.remarks.warnings.contains(it))
        {
            tracing::warn!("{warning}");
        }
        for (new, old) in checked.config.read_at_start().iter().zip(&self.at_start) {
            if new != old {
                tracing::warn!("{}: takes effect only when the pod starts again", new.0);
            }
        }
        let has_same_files = remarks.files == self.remarks.files;
        self.remarks = remarks;
        if !has_same_files {
            self.stamps = self.stamps_now();
        }
        sender.replace(checked);
        Ok(())
    }

    fn stamps_now(&self) -> Vec<Stamp> {
        let stamp = |path: &PathBuf| {
            let file = path.metadata().ok()?;
            Some((file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
        };
        let files = self.remarks.files.iter().chain(&self.pod.config);
        files.chain(&self.archive.file).map(stamp).collect()
    }
}
