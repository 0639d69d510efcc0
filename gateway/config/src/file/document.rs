//! Reads a YAML or JSON5 file, and finds the line of a key in it.

use std::cell::Cell;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::de::{
    self, Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor,
};
use serde_json::Value;

use super::tree::Tree;
use crate::ConfigError;

const MAX_FILE_BYTES: usize = 4 << 20;
/// The JSON5 parser recurses with no limit of its own.
const MAX_JSON_DEPTH: usize = 200;

pub struct Document {
    pub path: PathBuf,
    text: String,
    is_json: bool,
}

/// A file of bounded size, in UTF-8 or with a byte order mark.
pub fn read_text(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot be read: {error}"))?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(format!("is larger than {} MiB", MAX_FILE_BYTES >> 20));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (_, encoding, true) => Err(format!("is not valid {}", encoding.name())),
    }
}

impl Document {
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        Ok(Self {
            path: path.to_owned(),
            text: read_text(path).map_err(|why| ConfigError::of_file(path, None, why))?,
            is_json: extension == "json" || extension == "json5",
        })
    }

    /// A file with nothing but comments and blank lines is null.
    pub fn parse(&self) -> Result<Value, ConfigError> {
        if self.is_json {
            if nests_too_deeply(&self.text) {
                let message = format!("nests more than {MAX_JSON_DEPTH} levels deep");
                return Err(ConfigError::of_file(&self.path, None, message));
            }
            return json5::from_str(&self.text)
                .map(|Tree(tree)| tree)
                .or_else(|error| {
                    if json5::from_str::<()>(&format!("{}\nnull", self.text)).is_ok() {
                        return Ok(Value::Null);
                    }
                    let line = json_line(&error).unwrap_or(self.text.lines().count());
                    Err(ConfigError::of_file(
                        &self.path,
                        Some(line),
                        format!("is not valid JSON5: {error}"),
                    ))
                });
        }
        serde_saphyr::from_str_with_options(&self.text, yaml_options()).map_err(|error| {
            let message = format!("is not valid YAML: {}", describe_yaml_error(&error));
            ConfigError::of_file(&self.path, yaml_line(&error), message)
        })
    }

    /// How many parts of `key` are written, and the line of the last of them.
    ///
    /// The parsers give positions only with errors, so this parses again and fails there.
    pub fn line_of(&self, key: &[String]) -> Option<(usize, usize)> {
        (1..=key.len()).rev().find_map(|depth| {
            let seek = Seek {
                key: &key[..depth],
                goal: Goal::Fail,
            };
            let line = if self.is_json {
                json_line(
                    &seek
                        .deserialize(&mut json5::Deserializer::from_str(&self.text))
                        .err()?,
                )
            } else {
                yaml_line(&self.seek_yaml(seek).err()?)
            };
            Some((depth, line?))
        })
    }

    /// A YAML scalar as it was typed, so that the token `0x10` does not become 16 or the model
    /// `4.10` 4.1.
    pub fn spelling_of(&self, key: &[String]) -> Option<String> {
        if self.is_json {
            return None;
        }
        let spelling = Cell::new(None);
        self.seek_yaml(Seek {
            key,
            goal: Goal::Read(&spelling),
        })
        .ok()?;
        spelling.take()
    }

    fn seek_yaml(&self, seek: Seek<'_>) -> Result<(), serde_saphyr::Error> {
        serde_saphyr::with_deserializer_from_str_with_options(&self.text, yaml_options(), |yaml| {
            seek.deserialize(yaml)
        })
    }
}

/// Brackets in strings and comments count too, which the limit leaves room for.
fn nests_too_deeply(json: &str) -> bool {
    let mut depth = 0_usize;
    json.bytes().any(|byte| {
        match byte {
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > MAX_JSON_DEPTH
    })
}

fn yaml_options() -> serde_saphyr::Options {
    serde_saphyr::options! {
        // `thinkingDefault: off` is a word.
        strict_booleans: true,
        // An unquoted password that starts with `!` would otherwise vanish.
        reject_unsupported_tags: true,
        // `.nan` then fails the check of its own key, which names that key.
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
        with_snippet: false,
    }
}

/// The parser's other messages quote the text at fault, which may be a secret.
fn describe_yaml_error(error: &serde_saphyr::Error) -> String {
    use serde_saphyr::Error::{DuplicateMappingKey, ExternalMessage, MultipleDocuments};
    match error {
        DuplicateMappingKey { .. } | ExternalMessage { .. } => error.to_string(),
        MultipleDocuments { .. } => "it holds more than one document".to_owned(),
        _ => {
            "check the indentation, and put quotes around values with special characters".to_owned()
        }
    }
}

fn yaml_line(error: &serde_saphyr::Error) -> Option<usize> {
    Some(error.location()?.line() as usize)
}

fn json_line(error: &json5::Error) -> Option<usize> {
    Some(error.position()?.line + 1)
}

/// Walks down to a key and skips everything else.
#[derive(Clone, Copy)]
struct Seek<'a> {
    key: &'a [String],
    goal: Goal<'a>,
}

#[derive(Clone, Copy)]
enum Goal<'a> {
    Fail,
    Read(&'a Cell<Option<String>>),
}

impl Seek<'_> {
    fn child(self, name: &str) -> Option<Self> {
        let (first, key) = self.key.split_first()?;
        (first == name).then_some(Self { key, ..self })
    }

    fn fails_here(self) -> bool {
        self.key.is_empty() && matches!(self.goal, Goal::Fail)
    }
}

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        match self.goal {
            Goal::Read(spelling) if self.key.is_empty() => {
                String::deserialize(deserializer).map(|text| spelling.set(Some(text)))
            }
            _ => deserializer.deserialize_any(self),
        }
    }
}

/// The default methods fail on a scalar, which gives the position nearest to the key.
impl<'de> Visitor<'de> for Seek<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a mapping or a list")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(child) = map.next_key_seed(Name(self))? {
            match child {
                Some(child) => map.next_value_seed(child)?,
                None => map.next_value().map(|IgnoredAny| ())?,
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        if self.fails_here() {
            return Err(de::Error::custom("found"));
        }
        for index in 0_usize.. {
            let item = match self.child(&index.to_string()) {
                Some(child) => items.next_element_seed(child)?,
                None => items.next_element()?.map(|IgnoredAny| ()),
            };
            if item.is_none() {
                break;
            }
        }
        Ok(())
    }
}

/// One key of a mapping that a [`Seek`] passes through.
struct Name<'a>(Seek<'a>);

impl<'de, 'a> DeserializeSeed<'de> for Name<'a> {
    type Value = Option<Seek<'a>>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl<'a> Visitor<'_> for Name<'a> {
    type Value = Option<Seek<'a>>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<Self::Value, E> {
        let child = self.0.child(name);
        if self.0.fails_here() || child.is_some_and(Seek::fails_here) {
            return Err(E::invalid_value(de::Unexpected::Other("the key"), &self));
        }
        Ok(child)
    }
}
