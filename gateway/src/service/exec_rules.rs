//! Reading and replacing a tenant's own rules for commands.

use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use cpu_time::ThreadTime;
use serde_ignored::Path;
use serde_json::{Value, json};

use super::Service;
use crate::domain::{Caller, Error, ExecRules, Permission, Result};
use crate::shares::compute;

const MAX_BYTES: usize = 64 * 1024;
const MAX_ENTRIES: usize = 200;
const MAX_PROCESSOR_TIME: Duration = Duration::from_secs(5);
/// OpenClaw's keys that are stored and not read: of the file, of an agent or the defaults, and of an entry.
const UNREAD_FILE_KEYS: &str = "version";
const UNREAD_AGENT_KEYS: &str = "askFallback autoAllowSkills mcpTools";
const UNREAD_ENTRY_KEYS: &str = "commandText id lastResolvedPath lastUsedAt lastUsedCommand source";

pub struct ExecRulesFile {
    pub exists: bool,
    pub hash: String,
    pub file: Value,
}

impl ExecRulesFile {
    fn of(stored: Option<&str>) -> Self {
        let file = stored.and_then(|it| serde_json::from_str(it).ok());
        Self {
            exists: stored.is_some(),
            hash: hex::encode(digest(&SHA256, stored.unwrap_or_default().as_bytes())),
            file: file.unwrap_or_else(|| json!({"version": 1})),
        }
    }
}

impl Service {
    pub async fn exec_rules(&self, caller: &Caller) -> Result<ExecRulesFile> {
        caller.require(Permission::Admin)?;
        Ok(ExecRulesFile::of(
            self.store.exec_rules(&caller.tenant).await?.as_deref(),
        ))
    }

    /// With `base_hash`, it is refused if the rules have changed since they had that hash.
    pub async fn set_exec_rules(
        &self,
        caller: &Caller,
        file: Value,
        base_hash: Option<&str>,
    ) -> Result<ExecRulesFile> {
        caller.require(Permission::Admin)?;
        let settings = self.settings.current();
        let room = settings.agents.tools.allowlist_check(&caller.tenant).await;
        let text = compute(room, move || checked(file))
            .await?
            .map_err(|why| Error::Invalid(format!("the rules cannot be used: {why}")))?;
        let before = self.store.exec_rules(&caller.tenant).await?;
        let is_current =
            base_hash.is_none_or(|hash| hash == ExecRulesFile::of(before.as_deref()).hash);
        let record = caller.audit_record("approval.rules", None, Value::Null);
        match is_current
            && self
                .store
                .replace_exec_rules(before.as_deref(), &text, &record)
                .await?
        {
            true => Ok(ExecRulesFile::of(Some(&text))),
            false => Err(Error::FileChanged),
        }
    }
}

/// Returns the text to store.
fn checked(mut file: Value) -> Result<String, String> {
    if file["version"] != 1 {
        return Err("version must be 1".to_owned());
    }
    // It holds a secret of OpenClaw's, which is of no use here.
    file.as_object_mut().and_then(|it| it.remove("socket"));
    let text = file.to_string();
    if text.len() > MAX_BYTES {
        return Err(format!("they can have at most {} KiB", MAX_BYTES / 1024));
    }
    let mut unknown = None;
    let mut note = |path: Path<'_>| {
        if !is_openclaws(&path) {
            unknown.get_or_insert_with(|| path.to_string());
        }
    };
    let rules: ExecRules =
        serde_path_to_error::deserialize(serde_ignored::Deserializer::new(file, &mut note))
            .map_err(|error| error.to_string())?;
    // A misspelt key would drop a restriction.
    if let Some(key) = unknown {
        return Err(format!("{key} is not a known key"));
    }
    if rules.entries().count() > MAX_ENTRIES {
        return Err(format!(
            "the allowlists can have at most {MAX_ENTRIES} entries"
        ));
    }
    let started = ThreadTime::now();
    for entry in rules.entries() {
        if started.elapsed() > MAX_PROCESSOR_TIME {
            return Err("their patterns take too long to compile".to_owned());
        }
        entry.check()?;
    }
    Ok(text)
}

fn is_openclaws(unread: &Path<'_>) -> bool {
    let Path::Map { parent, key } = unread else {
        return false;
    };
    let known = match parent {
        Path::Root => UNREAD_FILE_KEYS,
        Path::Seq { .. } => UNREAD_ENTRY_KEYS,
        _ => UNREAD_AGENT_KEYS,
    };
    known.split(' ').any(|it| it == key)
}
