use std::fmt;
use std::path::{Path, PathBuf};

/// An error in the settings. It displays as one line, `FILE:LINE: KEY: what is wrong`, which holds
/// no secret.
#[derive(Clone, Debug, PartialEq)]
pub struct ConfigError {
    file: Option<PathBuf>,
    line: Option<usize>,
    pub(crate) key: Vec<String>,
    message: String,
}

impl ConfigError {
    /// An error at `key`, which is a path from the top of the file. A list's items go by their
    /// index.
    pub fn new(key: &[impl AsRef<str>], message: impl Into<String>) -> Self {
        Self {
            file: None,
            line: None,
            key: key.iter().map(|part| part.as_ref().to_owned()).collect(),
            message: message.into(),
        }
    }

    pub(crate) fn of_file(path: &Path, line: Option<usize>, message: String) -> Self {
        Self::new(&[] as &[&str], message).at(path, line)
    }

    pub(crate) fn at(self, path: &Path, line: Option<usize>) -> Self {
        Self {
            file: Some(path.to_owned()),
            line,
            ..self
        }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = self.file.as_ref().map(|file| match self.line {
            Some(line) => format!("{}:{line}", file.display()),
            None => file.display().to_string(),
        });
        let key = (!self.key.is_empty()).then(|| spell_key(&self.key));
        let parts: Vec<&str> = place
            .iter()
            .chain(&key)
            .chain([&self.message])
            .map(String::as_str)
            .collect();
        formatter.write_str(&parts.join(": ").replace(char::is_control, " "))
    }
}

impl std::error::Error for ConfigError {}

/// `agents.list[0].id`
pub(crate) fn spell_key(key: &[String]) -> String {
    let mut text = String::new();
    for part in key {
        if part.parse::<usize>().is_ok() {
            text += &format!("[{part}]");
            continue;
        }
        if !text.is_empty() {
            text.push('.');
        }
        // In YAML, `{token:secret}` without a space is one key, so the part after the colon is
        // hidden.
        match part.split_once([':', '=', ' ']) {
            Some((name, _)) if !name.contains('/') => text += &format!("{name}…"),
            _ => text += part,
        }
    }
    text.replace(char::is_control, " ")
}
