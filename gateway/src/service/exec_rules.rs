//! Reading and replacing a tenant's own rules for commands.

use aws_lc_rs::digest::{SHA256, digest};
use claw_config::AllowlistEntry;
use serde_json::{Value, json};

use super::Service;
use crate::domain::{Caller, Error, ExecRules, Permission, Result};
use crate::shares::compute;

const MAX_BYTES: usize = 64 * 1024;
const MAX_ENTRIES: usize = 200;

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
        let text = compute((), move || checked(file))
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
    let rules: ExecRules =
        serde_path_to_error::deserialize(file).map_err(|error| error.to_string())?;
    if rules.entries().count() > MAX_ENTRIES {
        return Err(format!(
            "the allowlists can have at most {MAX_ENTRIES} entries"
        ));
    }
    rules.entries().try_for_each(AllowlistEntry::check)?;
    Ok(text)
}
