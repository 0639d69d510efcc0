//! OpenClaw's references to secrets: `{source, provider, id}`.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::document::read_text;
use super::variables::{Env, absolute_path, expand};

/// The `secrets` section, which says where the files are.
pub struct Secrets<'a> {
    pub section: Value,
    /// `None` where the settings are only checked, by a process that does not have their files.
    pub config_file: Option<&'a Path>,
    pub env: Env<'a>,
    /// Gets the path of each file that is looked for.
    pub files: RefCell<Vec<PathBuf>>,
}

impl Secrets<'_> {
    /// `None` for a source that is not supported. No error quotes a file's content.
    pub fn resolve(&self, reference: &Map<String, Value>) -> Option<Result<String, String>> {
        let text = |key: &str| reference.get(key).and_then(Value::as_str);
        match text("source")? {
            "env" => Some(expand(&format!("${{{}}}", text("id")?), self.env)),
            "file" => {
                let default = self.section["defaults"]["file"].as_str();
                let provider = text("provider").or(default).unwrap_or("default");
                Some(self.read(provider, text("id").unwrap_or("value")))
            }
            _ => None,
        }
    }

    fn read(&self, name: &str, id: &str) -> Result<String, String> {
        let provider = &self.section["providers"][name];
        let written = provider["path"]
            .as_str()
            .filter(|_| provider["source"] == "file")
            .ok_or_else(|| {
                format!("needs secrets.providers.{name}, with source file and a path")
            })?;
        let Some(config_file) = self.config_file else {
            // Validation skips a value that still holds a variable.
            return Ok("${SECRET_FROM_A_FILE}".to_owned());
        };
        let path = absolute_path(expand(written, self.env)?.as_ref(), config_file, self.env)
            .map_err(|error| error.to_string())?;
        self.files.borrow_mut().push(path.clone());
        let fault = |why: &str| format!("the secret's file {} {why}", path.display());
        let text = read_text(&path).map_err(|why| fault(&why))?;
        let secret = match provider["mode"].as_str().unwrap_or("json") {
            "singleValue" => text,
            "json" => {
                let json: Value = serde_json::from_str(&text).map_err(|_| {
                    fault(
                        "is not JSON; for a file that holds only the secret, set mode: singleValue",
                    )
                })?;
                let found = json.pointer(id).and_then(Value::as_str);
                found
                    .ok_or_else(|| fault(&format!("has no text at the JSON pointer {id:?}")))?
                    .to_owned()
            }
            _ => {
                return Err(format!(
                    "secrets.providers.{name}.mode must be json or singleValue"
                ));
            }
        };
        match secret.trim() {
            "" => Err(fault("holds an empty secret")),
            secret => Ok(secret.to_owned()),
        }
    }
}
