//! The front matter of a `SKILL.md`.

use serde::Deserialize;

use crate::transcript::headline;

const MAX_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 1024;
const MAX_HEADER_BYTES: usize = 16 * 1024;
const MAX_PROBLEM_CHARS: usize = 200;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
pub struct SkillHeader {
    /// If empty, the skill has its folder's name.
    pub name: String,
    pub description: String,
    pub disable_model_invocation: bool,
    metadata: Option<Metadata>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Metadata {
    #[serde(alias = "clawdbot")]
    openclaw: Conditions,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Conditions {
    requires: Needs,
    os: Vec<String>,
    always: bool,
}

/// What a skill cannot work without.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Needs {
    pub bins: Vec<String>,
    /// One of these programs is enough.
    pub any_bins: Vec<String>,
    pub env: Vec<String>,
    pub config: Vec<String>,
    /// One of these systems is enough.
    pub os: Vec<String>,
}

impl SkillHeader {
    /// The error is for the skill's author.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut lines = text.trim_start().lines().map(str::trim_end);
        if lines.next() != Some("---") {
            return Err("it does not start with front matter between two lines of ---".to_owned());
        }
        // The first line stays, so that an error has the file's line numbers.
        let mut yaml = "\n".to_owned();
        loop {
            match lines.next().filter(|_| yaml.len() <= MAX_HEADER_BYTES) {
                Some("---") => break,
                Some(line) => yaml += &(with_quotes(line) + "\n"),
                None => {
                    return Err(format!(
                        "its front matter has no closing --- within {MAX_HEADER_BYTES} bytes"
                    ));
                }
            }
        }
        let header: Option<Self> = serde_saphyr::from_str(&yaml).map_err(|error| {
            let cause = error.to_string();
            let cause = cause.trim_start_matches("error: ");
            format!(
                "its front matter is not valid: {}",
                headline(cause.lines().next().unwrap_or_default(), MAX_PROBLEM_CHARS)
            )
        })?;
        let mut header = header.unwrap_or_default();
        header.name = headline(&header.name, MAX_NAME_CHARS);
        header.description = headline(&header.description, MAX_DESCRIPTION_CHARS);
        match header.description.is_empty() {
            true => Err("its front matter has no description".to_owned()),
            false => Ok(header),
        }
    }

    pub fn is_always_usable(&self) -> bool {
        self.metadata.as_ref().is_some_and(|it| it.openclaw.always)
    }

    pub fn needs(&self) -> Needs {
        let conditions = self.metadata.clone().unwrap_or_default().openclaw;
        Needs {
            os: conditions.os,
            ..conditions.requires
        }
    }
}

/// People write `description: Use when: …`, which OpenClaw takes and YAML does not.
fn with_quotes(line: &str) -> String {
    match line
        .split_once(':')
        .map(|(key, value)| (key.to_ascii_lowercase(), value.trim()))
    {
        Some((key, value)) if key == "name" || key == "description" => {
            match value.contains(": ") && value.starts_with(char::is_alphanumeric) {
                true => format!("{key}: {}", serde_json::json!(value)),
                false => format!("{key}: {value}"),
            }
        }
        _ => line.to_owned(),
    }
}
